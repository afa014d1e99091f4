"""Making a back end by its name."""

from so101_envs.config import Config
from so101_envs.physics.backend import Backend, Inputs
from so101_envs.robots.sources import MODELS
from so101_envs.scene.build import Scene
from so101_envs.scene.engine import engine_model


def make_backend(
    name: str, scene: Scene, config: Config, capacity: tuple[int, int], inputs: Inputs
) -> Backend:
    """Make it on the current device. `capacity` is (nconmax, njmax)."""
    arguments = (scene, *capacity, inputs)
    if name == "warp":
        from so101_envs.physics.mjwarp import WarpBackend

        return WarpBackend(*arguments, deterministic=bool(config.deterministic))
    from so101_envs.physics.cpu import MujocoBackend

    if config.model not in MODELS:
        from so101_envs.physics.mjwarp import put_model

        put_model(engine_model(scene, sensors=True))  # what the CPU proves must also run on a GPU
    return MujocoBackend(*arguments)
