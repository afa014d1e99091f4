"""The calibration files that OpenCV's programs and ROS write."""

import os
import re
from typing import Any
from xml.etree import ElementTree

import yaml

from so101_envs._support.documents import read_text
from so101_envs.camera import Intrinsics

# What those programs call each thing, in lower case with no underscores.
_KEYS = {
    "camera_matrix": ("cameramatrix", "k", "mtx"),
    "distortion_coefficients": ("distortioncoefficients", "distcoeffs", "distcoeff", "d", "dist"),
    "image_width": ("imagewidth", "width"),
    "image_height": ("imageheight", "height"),
}
_IS_FISHEYE = {
    "distortionmodel": {
        "plumb_bob": False,
        "rational_polynomial": False,
        "equidistant": True,
        "fisheye": True,
    },
    "fisheyemodel": {"0": False, "1": True, "false": False, "true": True},
}
_COUNTS = (4, 5, 8, 12, 14)
_MOST_SKEW_PX = 0.5
_COMMAS = "if it has decimal commas, write them as points"


def read_intrinsics(path: str | os.PathLike[str], fisheye: bool | None = None) -> Intrinsics:
    """Read YAML, JSON or XML. `fisheye` settles the model where the file does not say.

    Raises ValueError, naming whatever is wrong with it.
    """
    try:
        entries = _parse(read_text(path))
        if "cameraresolution" in entries:  # OpenCV's interactive calibration
            entries["width"], entries["height"] = _numbers(entries["cameraresolution"])
        matrix, distortion, width, height = (_entry(entries, name) for name in _KEYS)
        _check_decimals(matrix, distortion)
        if len(matrix) != 9 or [matrix[3], *matrix[6:]] != [0, 0, 0, 1]:
            raise ValueError(f"camera_matrix must be fx, 0, cx, 0, fy, cy, 0, 0, 1, not {matrix}")
        if len(width + height) != 2 or width[0] % 1 or height[0] % 1:
            raise ValueError(f"the image's size must be whole pixels, not {width} by {height}")
        if distortion and len(distortion) not in _COUNTS:
            raise ValueError(
                f"it has {len(distortion)} distortion_coefficients, not one of {_COUNTS}"
            )
        fx, skew, cx, _, fy, cy = matrix[:6]
        _check_lens(fx, fy, cx, cy, width[0], height[0])
        # ROS gives no coefficients for a rectified image, and perhaps no model.
        is_fisheye = bool(distortion) and _is_fisheye(entries, len(distortion), fisheye)
        lens = Intrinsics(fx, fy, cx, cy, int(width[0]), int(height[0]), distortion, is_fisheye)
        if abs(skew) * lens.height / 2 / fy > _MOST_SKEW_PX:
            raise ValueError(f"its skew of {skew:g} is not rendered; calibrate with the skew fixed")
    except ValueError as error:
        raise ValueError(f"cannot read a calibration from {path}: {error}") from error
    return lens


def _check_decimals(matrix: list[float], distortion: list[float]) -> None:
    """In a list, a decimal comma cuts a number into two whole ones."""
    for name, numbers, count in (("camera_matrix", matrix, 9), ("distortion", distortion, 0)):
        if len(numbers) > count and any(numbers) and not any(x % 1 for x in numbers):
            raise ValueError(f"its {name} is {len(numbers)} whole numbers; {_COMMAS}")


def _check_lens(fx: float, fy: float, cx: float, cy: float, width: float, height: float) -> None:
    if not (0 < cx < width and 0 < cy < height):
        raise ValueError(
            f"its centre, ({cx:g}, {cy:g}), is outside its image of {width:g}x{height:g}; was it "
            "calibrated at another size?"
        )
    if not (min(fx, fy) > max(width, height) / 20 and 0.5 < fx / fy < 2):
        raise ValueError(
            f"no webcam of {width:g}x{height:g} has the focal lengths {fx:g} and {fy:g}, in pixels"
        )


def _parse(text: str) -> dict[str, Any]:
    try:
        if text.lstrip().startswith("<"):
            root = ElementTree.fromstring(text.lstrip())
            entries: Any = {node.tag: node.findtext("data", node.text) for node in root}
        else:
            # OpenCV's first line and its JSON's comments are not YAML; this loader passes over its
            # tags. A message that ROS has echoed ends with the start of another document.
            text = re.sub(r"(?m)\A%YAML.*|^ *//.*", "", text.expandtabs(2))
            entries = next(yaml.load_all(text, yaml.BaseLoader), None)
    except (ElementTree.ParseError, yaml.YAMLError) as error:
        raise ValueError(f"it is not valid YAML, JSON or XML: {error}") from error
    if not isinstance(entries, dict):
        raise ValueError("it has no camera_matrix")
    return {key.lower().replace("_", ""): value for key, value in entries.items()}


def _numbers(value: Any) -> list[float]:
    """Flatten a matrix: its `data`, a list, a list of rows, or numbers with spaces between."""
    value = value.get("data") if isinstance(value, dict) else value
    if isinstance(value, str) and value.strip():
        return [float(word) for word in value.split()]
    rows = (
        [row if isinstance(row, list) else [row] for row in value]
        if isinstance(value, list)
        else None
    )
    if rows is None or not all(isinstance(cell, str) for row in rows for cell in row):
        raise ValueError("it is not a list of numbers")
    return [float(cell) for row in rows for cell in row]


def _entry(entries: dict[str, Any], name: str) -> list[float]:
    found = [entries[key] for key in _KEYS[name] if key in entries]
    if not found:
        raise ValueError(f"it has no {name}")
    try:
        return _numbers(found[0])
    except ValueError as error:
        hint = f"; {_COMMAS}" if re.search(r"\d,\d", str(error)) else ""
        raise ValueError(f"{name}: {error}{hint}") from error


def _is_fisheye(entries: dict[str, Any], coefficients: int, given: bool | None) -> bool:
    for key, meanings in _IS_FISHEYE.items():
        if key in entries:
            word = str(entries[key]).strip().strip('"').lower()
            if word not in meanings:
                raise ValueError(f"its model {word!r} is none of {', '.join(meanings)}")
            if given not in (None, meanings[word]):
                raise ValueError(
                    f"it says that it is {'not ' * bool(given)}a fisheye, unlike --lens"
                )
            return meanings[word]
    if given is None and coefficients == 4:
        raise ValueError("four coefficients fit either model; pass --lens plain or --lens fisheye")
    return bool(given)
