"""The `--cameras` flag, in LeRobot's own syntax, as LeRobot's cameras."""

from collections.abc import Mapping
from typing import Any

from so101_envs.real.deploy.frames import USUAL_FPS, View

_QUARTER_TURNS = (90, -90, "ROTATE_90", "ROTATE_270")


def make_cameras(text: str | None, views: Mapping[str, View]) -> dict[str, Any]:
    """Make the cameras that the policy needs, not yet connected.

    `text` is YAML, as `--robot.cameras` is. A bare index or path stands for an OpenCV camera.
    """
    import draccus
    import lerobot.cameras.opencv
    import lerobot.cameras.realsense  # noqa: F401 (importing a type of camera registers it)
    import yaml
    from lerobot.cameras import CameraConfig, make_cameras_from_configs
    from lerobot.utils.import_utils import register_third_party_plugins

    register_third_party_plugins()
    example = ", ".join(f"{name}: {2 * index}" for index, name in enumerate(views))
    try:
        given = yaml.safe_load(text or "{}")
    except yaml.YAMLError as error:
        raise ValueError(f"--cameras is not valid YAML: {error}") from error
    if missing := [
        name for name in views if not isinstance(given, dict) or given.get(name) is None
    ]:
        raise ValueError(
            f"the policy needs the camera {' and '.join(missing)}: give each an index or a path, "
            f"as in --cameras '{{{example}}}'. lerobot-find-cameras lists them"
        )
    configs = {}
    for name, view in views.items():
        own = given[name] if isinstance(given[name], dict) else {"index_or_path": given[name]}
        height, width = view.usual_frame
        if view.lens is None and own.get("rotation") in _QUARTER_TURNS:
            height, width = width, height  # LeRobot's are those after the rotation
        entries = {"type": "opencv", "width": width, "height": height, "fps": USUAL_FPS} | own
        if entries["type"] == "opencv":  # two cameras' uncompressed video is too much for USB 2
            entries.setdefault("fourcc", "MJPG")
        try:
            configs[name] = config = draccus.decode(CameraConfig, entries)
        except Exception as error:  # its decoder's, or a camera's own
            raise ValueError(f"--cameras, camera {name!r}: {error}") from error
        if getattr(config, "color_mode", "rgb") != "rgb":
            raise ValueError(f"the policy takes rgb, so leave out the color_mode of {name!r}")
        view.box((config.height, config.width))
    return make_cameras_from_configs(configs)
