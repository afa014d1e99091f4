"""A camera of the user's own, and its file format."""

import dataclasses
import math
import os
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, SkipValidation

from so101_envs._support import documents
from so101_envs._support.checked import Count, checked, length, within
from so101_envs._support.messages import one_of

VERSION = 1
POSE_TAG = "so101_envs"  # in a PNG from `match`: JSON of its `camera`, and the arm's `joints_rad`
SHAPE_TOLERANCE = 0.02  # two aspect ratios this close, in proportion, count as the same


def same_shape(first: tuple[float, float], second: tuple[float, float]) -> bool:
    """Tell whether two sizes, each a height and a width, have the same aspect ratio."""
    return abs(math.log(first[0] * second[1] / (first[1] * second[0]))) <= SHAPE_TOLERANCE


_Point = Annotated[Sequence[float], length(3)]
# OpenCV's coefficients have the shape (1, n).
_FLATTENED = BeforeValidator(lambda values: tuple(np.ravel(np.array(values, dtype=object))))


@checked
class Intrinsics:
    """A camera's lens, as OpenCV describes it. The centres of pixels lie on whole numbers.

    At a resolution other than `width` by `height`, the camera's frame is resized to fit. An
    impossible value raises ValueError.

    Attributes:
        fx: The horizontal focal length, in pixels.
        fy: The vertical focal length, in pixels.
        cx: The column at which the optical axis meets the frame.
        cy: The row at which it does.
        width: The width in pixels of the frame that these numbers describe.
        height: The height of that frame.
        distortion: OpenCV's `distCoeffs`: k1, k2, p1, p2, k3, k4, k5 and k6, or with `fisheye`
            k1 to k4. Those left off the end are zero.
        fisheye: Whether the calibration is in the model of `cv2.fisheye`.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    width: Count
    height: Count
    distortion: Annotated[Sequence[float], _FLATTENED] = ()
    fisheye: bool = False

    def __post_init__(self) -> None:
        if min(self.fx, self.fy) <= 0:
            raise ValueError(f"focal lengths must be positive, not fx={self.fx} and fy={self.fy}")
        values = self.distortion
        most = 4 if self.fisheye else 8
        if any(values[most:]):
            takes = (
                "a fisheye has k1 to k4"
                if self.fisheye
                else "thin prisms and tilt are not rendered"
            )
            raise ValueError(f"distortion has {len(values)} coefficients and takes {most}: {takes}")
        object.__setattr__(self, "distortion", values[:most])


@checked
class Camera:
    """A camera of your own, for `cameras=`. It looks along its -z axis, with +y up.

    An impossible value raises ValueError.

    Attributes:
        name: Its images are `<name>_<modality>`. "front" or "wrist" replaces that camera.
        pos: Its position in metres, in the coordinates of `body`. Those of "world" start at the
            underside of the arm's base, so that a calibration holds at any `table_height_m`.
        quat: Its orientation (w, x, y, z) in those coordinates. Give this or `look_at`.
        look_at: A point in those coordinates to aim at, with the body's +z upwards in the image.
        body: The body that carries the camera.
        fovy_deg: The vertical field of view, unless `intrinsics` is given.
        intrinsics: The lens of a calibrated camera.
        crop: The part of the calibrated frame that the image shows: (left, top, width, height)
            in its pixels, or "center" for the largest middle part that has the image's shape.
            It needs `intrinsics`.
    """

    name: str
    pos: _Point
    _: dataclasses.KW_ONLY
    quat: Annotated[Sequence[float], length(4)] | None = None
    look_at: _Point | None = None
    body: str = "world"
    fovy_deg: Annotated[float, within(0, 180, ends=False)] = 45.0
    intrinsics: Intrinsics | None = None
    crop: SkipValidation[Sequence[int] | str | None] = None

    def __post_init__(self) -> None:
        if not self.name:
            raise ValueError("a camera's name must not be empty")
        what = f"camera {self.name!r}"
        if (self.quat is None) == (self.look_at is None):
            raise ValueError(f"{what} needs exactly one of quat and look_at")
        if self.quat is not None and math.hypot(*self.quat) < 1e-9:
            raise ValueError(f"{what}: quat is zero")
        if self.look_at == self.pos:
            raise ValueError(f"{what}: look_at is the camera's own position")
        if self.crop is not None:
            object.__setattr__(self, "crop", _checked_crop(what, self.crop, self.intrinsics))

    def crop_box(self, size: tuple[int, int]) -> tuple[int, int, int, int] | None:
        """Return the part of the calibrated frame that an image of (height, width) shows.

        It is (left, top, width, height) in the frame's pixels, or None without `intrinsics`.
        """
        if (lens := self.intrinsics) is None:
            return None
        if self.crop == "center":
            return centred_box((lens.height, lens.width), size)
        left, top, width, height = map(int, self.crop or (0, 0, lens.width, lens.height))
        return left, top, width, height

    def warn_if_squashed(self, size: tuple[int, int]) -> None:
        """Warn if images of (height, width) would change the frame's shape, with no `crop`."""
        if self.intrinsics is not None and self.crop is None:
            width, height = self.intrinsics.width, self.intrinsics.height
            if not same_shape(size, (height, width)):
                warnings.warn(
                    f"camera {self.name!r} is calibrated for {width}x{height} pixels, so its "
                    f'{size[1]}x{size[0]} images are squashed. Give it crop="center", or '
                    f"crop=[0, 0, {width}, {height}] if the real frames are squashed too",
                    stacklevel=2,
                )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write TOML, atomically. `cameras=` takes the file's path."""
        documents.save(path, dataclasses.asdict(self), VERSION)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Camera":
        """Read TOML. Raises ValueError, naming whatever is wrong with it."""
        with documents.loading("camera", path):
            return from_entries(documents.parse(documents.read_text(path), VERSION)[1])


def from_entries(entries: dict[str, Any]) -> Camera:
    """Make the camera that a table describes by its keywords."""
    if isinstance(lens := entries.get("intrinsics"), dict):
        entries = entries | {"intrinsics": Intrinsics(**lens)}
    return Camera(**entries)


def crop_edges(
    camera: Camera, size: tuple[int, int], frame: tuple[int, int]
) -> tuple[float, float, float, float]:
    """Return (left, top, right, bottom) of what an image shows of a calibrated camera's frame.

    The image's `size` and the `frame` are (height, width). The frame may have been resized.
    """
    lens = camera.intrinsics
    assert lens is not None
    scale = np.array([frame[1] / lens.width, frame[0] / lens.height])
    corner, extent = np.array(camera.crop_box(size)).reshape(2, 2) * scale
    return (*corner, *(corner + extent))


def centred_box(frame: tuple[int, int], shape: tuple[float, float]) -> tuple[int, int, int, int]:
    """Return (left, top, width, height) of the largest middle part of a frame with that shape.

    Both arguments are (height, width).
    """
    scale = min(frame[0] / shape[0], frame[1] / shape[1])
    height, width = (max(round(side * scale), 1) for side in shape)
    return (frame[1] - width) // 2, (frame[0] - height) // 2, width, height


def _checked_crop(what: str, crop: Any, lens: Intrinsics | None) -> tuple[int, ...] | str:
    if lens is None:
        raise ValueError(
            f"{what}: crop needs intrinsics; with fovy_deg, a narrower image is already the "
            "middle of a wider one"
        )
    if isinstance(crop, str):
        one_of(f"crop of {what}:", crop, ("center",))
        return crop
    is_box = isinstance(crop, tuple) and [type(x) in (int, float) for x in crop] == [True] * 4
    left, top, width, height = crop if is_box else (0, 0, 0, 0)
    inside = 0 <= left < left + width <= lens.width and 0 <= top < top + height <= lens.height
    if not inside or any(value % 1 for value in crop):
        raise ValueError(
            f"{what}: crop (left, top, width, height) must be whole pixels within the frame of "
            f"{lens.width}x{lens.height}, not {crop!r}"
        )
    return tuple(map(int, crop))
