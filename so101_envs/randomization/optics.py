"""Components for the cameras: where they stand, and what becomes of their images."""

from dataclasses import dataclass

from so101_envs.randomization.component import (
    Component,
    Names,
    Range,
    chance,
    choice,
    component,
    directory,
    number,
    one_name,
    patterns,
    point,
    span,
)

MAX_CAMERA_DELAY_S, CAMERA_FPS = 0.5, (5.0, 240.0)


@dataclass(frozen=True, kw_only=True)
class OnCameras(Component):
    """A component for which each chosen camera samples its own values.

    Attributes:
        cameras: Their names. `*` and `?` are wildcards.
    """

    cameras: Names = patterns("*")


@component
class CameraJitter(OnCameras):
    """Shifts a camera by `shift_m` along each of its own axes, and turns it by `turn_deg`."""

    shift_m: Range = span((-0.01, 0.01), -10.0, 10.0)
    turn_deg: Range = span((-1.0, 1.0), -180.0, 180.0)


@component
class CameraOrbit(OnCameras):
    """Swings a camera about a point, which keeps its place in the image.

    Args:
        cameras: The default is those that do not ride on a moving body.
        centre: The point (x, y, z), in metres. The default is the middle of the scene.
        azimuth_deg: The swing about the vertical.
        elevation_deg: The swing up or down.
        distance_scale: A factor on the camera's distance from the point.
    """

    cameras: Names = patterns(None)
    centre: tuple[float, float, float] | None = point()
    azimuth_deg: Range = span((-5.0, 5.0), -180.0, 180.0)
    elevation_deg: Range = span((-3.0, 3.0), -90.0, 90.0)
    distance_scale: Range = span((0.95, 1.05), 0.01, 100.0)


@component
class LookAt(OnCameras):
    """Keeps a camera upright and aimed at a body as it moves.

    Args:
        cameras: The default is those that do not ride on a moving body.
        body: The body's name. By default, the camera looks at the middle of the scene.
        miss_m: The error in its aim, along each of the world's axes.
    """

    cameras: Names = patterns(None)
    body: str | None = one_name()
    miss_m: Range = span((-0.02, 0.02), -10.0, 10.0)


@component
class FieldOfView(OnCameras):
    """Adds `change_deg` to the vertical field of view. The horizontal one follows."""

    change_deg: Range = span((-1.0, 1.0), -90.0, 90.0)


@component
class GreenScreen(OnCameras):
    """Shows a camera a photograph in place of the background and the table.

    With `shadows`, what it replaces still catches them. Depth and segmentation do not change.

    Args:
        cameras: The default is those that do not ride on a moving body.
        folder: A photograph of the empty scene, or a folder of them to choose from. It is required.
            A whole frame from the real camera is cropped as the camera is.
        names: The geoms, bodies or materials that it replaces.
        probability: The chance that a camera gets a photograph.
    """

    cameras: Names = patterns(None)
    folder: str | None = directory()
    names: Names = patterns("table", may_be_empty=True)
    probability: float = chance(1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folder is None:
            raise ValueError("green_screen needs folder: a photograph, or a folder of them")


@component
class Exposure(OnCameras):
    """Changes the exposure by `stops`, each of which doubles the light."""

    stops: Range = span((-0.5, 0.5), -6.0, 6.0)


@component
class ColorGrading(OnCameras):
    """Changes an image's colours, as a camera's own processing does.

    Args:
        hue_shift: It is added to the hue, in turns of the colour wheel.
        saturation: A factor on the saturation.
        contrast: A factor on the contrast.
        brightness: It is added to each channel, where white is 1.
        temperature: Red is multiplied by 1 plus this, and blue by 1 minus this.
    """

    hue_shift: Range = span((-0.02, 0.02), -0.5, 0.5)
    saturation: Range = span((0.75, 1.2), 0.0, 4.0)
    contrast: Range = span((0.8, 1.2), 0.0, 4.0)
    brightness: Range = span((-0.05, 0.05), -1.0, 1.0)
    temperature: Range = span((-0.1, 0.1), -1.0, 1.0)


@component
class Bloom(OnCameras):
    """Makes bright parts glow, over about an eighth of the image.

    Args:
        strength: How strongly they glow.
        threshold: The brightness above which they do, where white is 1.
    """

    strength: Range = span((0.0, 0.6), 0.0, 10.0)
    threshold: Range = span((0.6, 0.9), 0.0, 1.0)


@component
class AmbientOcclusion(OnCameras):
    """Darkens a surface by `strength` where the camera sees another within `radius_m` of it."""

    strength: Range = span((0.0, 1.0), 0.0, 4.0)
    radius_m: Range = span((0.02, 0.05), 0.001, 10.0)


@component
class Blur(OnCameras):
    """Blurs the colours, with a Gaussian whose standard deviation is `sigma_px` pixels."""

    sigma_px: Range = span((0.0, 0.6), 0.0, 4.0)


@component
class Grain(OnCameras):
    """Adds noise to each channel, with a new pattern in each frame.

    Args:
        strength: The noise's standard deviation, where white is 1.
    """

    strength: Range = span((0.0, 0.03), 0.0, 1.0)


@component
class DepthNoise(OnCameras):
    """Adds noise to depth. It grows with the square of the depth, as a stereo camera's does.

    Args:
        sigma_m: The noise's standard deviation at a depth of 1 m.
    """

    sigma_m: Range = span((0.0, 0.005), 0.0, 1.0)


@component
class DepthDropout(OnCameras):
    """Makes some pixels of depth read 0.

    Args:
        share: The share of pixels that do so at random.
        grazing_deg: Any surface that is seen at less than this angle does so too.
    """

    share: Range = span((0.0, 0.02), 0.0, 1.0)
    grazing_deg: float = number(5.0, 0.0, 90.0)


@component
class CameraDelay(Component):
    """Makes a world's cameras take `fps` frames a second, each of which arrives `delay_s` late.

    It takes the place of the keywords `camera_delay_s` and `camera_fps`. A renderer that is given
    single states, with no past, passes it over.
    """

    every: str = choice("episode")
    delay_s: Range = span((0.0, 0.15), 0.0, MAX_CAMERA_DELAY_S)
    fps: Range = span((15.0, 30.0), *CAMERA_FPS)
