"""Components for the cameras: where they stand, and what becomes of their images."""

from dataclasses import dataclass

from so101_envs.randomization.component import (
    Component,
    Names,
    Range,
    chance,
    component,
    directory,
    number,
    one_name,
    patterns,
    point,
    span,
)


@dataclass(frozen=True, kw_only=True)
class OnCameras(Component):
    """A component that each chosen camera draws by itself.

    Attributes:
        cameras: Their names. `*` and `?` are wildcards.
    """

    cameras: Names = patterns("*")


@component
class CameraJitter(OnCameras):
    """A shift along, and a turn about, each of the camera's own axes."""

    shift_m: Range = span((-0.01, 0.01), -10.0, 10.0)
    turn_deg: Range = span((-1.0, 1.0), -180.0, 180.0)


@component
class CameraOrbit(OnCameras):
    """Swings the camera about a point, which keeps its place in the image.

    Attributes:
        cameras: By default, those that do not ride on a moving body.
        centre: By default, the middle of the scene.
    """

    cameras: Names = patterns(None)
    centre: tuple[float, float, float] | None = point()
    azimuth_deg: Range = span((-5.0, 5.0), -180.0, 180.0)
    elevation_deg: Range = span((-3.0, 3.0), -90.0, 90.0)
    distance_scale: Range = span((0.95, 1.05), 0.01, 100.0)


@component
class LookAt(OnCameras):
    """Turns the camera, upright, towards a body as it moves, and misses along each world axis.

    Attributes:
        cameras: By default, those that do not ride on a moving body.
        body: By default, it looks at the middle of the scene.
    """

    cameras: Names = patterns(None)
    body: str | None = one_name()
    miss_m: Range = span((-0.02, 0.02), -10.0, 10.0)


@component
class FieldOfView(OnCameras):
    """Widens the vertical field of view by this much, and the horizontal one with it."""

    change_deg: Range = span((-1.0, 1.0), -90.0, 90.0)


@component
class GreenScreen(OnCameras):
    """A photograph that one camera sees in place of the background and the table.

    With `shadows`, what it replaces still catches them. Depth and segmentation do not change.

    Attributes:
        cameras: By default, those that do not ride on a moving body.
        folder: A photograph of the empty scene, or a folder of them to choose from. A whole frame
            from the real camera is cropped as the camera is.
        names: The geoms, bodies or materials that it replaces. `*` and `?` are wildcards.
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
    """Each stop doubles the light."""

    stops: Range = span((-0.5, 0.5), -6.0, 6.0)


@component
class ColorGrading(OnCameras):
    """The camera's own idea of colour.

    Attributes:
        hue_shift: In turns of the colour wheel.
        saturation, contrast: Factors.
        brightness: Added to each channel, where white is 1.
        temperature: Red is multiplied by 1 plus this, and blue by 1 less it.
    """

    hue_shift: Range = span((-0.02, 0.02), -0.5, 0.5)
    saturation: Range = span((0.75, 1.2), 0.0, 4.0)
    contrast: Range = span((0.8, 1.2), 0.0, 4.0)
    brightness: Range = span((-0.05, 0.05), -1.0, 1.0)
    temperature: Range = span((-0.1, 0.1), -1.0, 1.0)


@component
class Bloom(OnCameras):
    """Whatever is brighter than `threshold` glows, over about an eighth of the image."""

    strength: Range = span((0.0, 0.6), 0.0, 10.0)
    threshold: Range = span((0.6, 0.9), 0.0, 1.0)


@component
class AmbientOcclusion(OnCameras):
    """Darkens a surface that has another within `radius_m` of it, as the camera sees them."""

    strength: Range = span((0.0, 1.0), 0.0, 4.0)
    radius_m: Range = span((0.02, 0.05), 0.001, 10.0)


@component
class Blur(OnCameras):
    """A Gaussian blur of the colours."""

    sigma_px: Range = span((0.0, 0.6), 0.0, 4.0)


@component
class Grain(OnCameras):
    """Noise of this deviation in each channel, where white is 1. Its pattern is new each frame."""

    strength: Range = span((0.0, 0.03), 0.0, 1.0)


@component
class DepthNoise(OnCameras):
    """Noise of this deviation at 1 m. It grows with the square of depth, as a stereo camera's."""

    sigma_m: Range = span((0.0, 0.005), 0.0, 1.0)


@component
class DepthDropout(OnCameras):
    """Pixels of depth read 0: this share at random, and all seen at under `grazing_deg`."""

    share: Range = span((0.0, 0.02), 0.0, 1.0)
    grazing_deg: float = number(5.0, 0.0, 90.0)
