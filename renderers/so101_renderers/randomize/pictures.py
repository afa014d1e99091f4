"""Pictures for textures and backgrounds: generated patterns, or a folder of the user's."""

import functools
import os
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

GENERATED = 64  # textures, and as many skies
MAX_PICTURES = 1024
MAX_SIDE = 512  # of a picture in a folder
MAX_SIDE_ALONE = 2048
_SIDE = 64
_MOST_NAMED = 8

Random = np.random.Generator
_Y, _X = np.mgrid[:_SIDE, :_SIDE] / _SIDE


def _clouds(random: Random, stretch: float = 1.0) -> np.ndarray:
    """Noise from 0 to 1 whose spectrum falls off by a power, as in photographs. It tiles."""
    frequency = np.fft.fftfreq(_SIDE, 1 / _SIDE)
    radius = np.maximum(np.hypot(stretch * frequency, frequency[:, None]), 1.0)
    spectrum = np.fft.fft2(random.random((_SIDE, _SIDE))) / radius ** random.uniform(0.7, 2.2)
    field = np.fft.ifft2(spectrum).real
    return (field - field.min()) / np.ptp(field)


def _wood(random: Random) -> np.ndarray:
    return 0.5 + 0.5 * np.sin(2 * np.pi * (random.integers(2, 6) * _Y + 2 * _clouds(random, 5.0)))


def _checks(random: Random) -> np.ndarray:
    across, down = 2 * random.integers(1, 4, 2)
    return (np.floor(_X * across) + np.floor(_Y * down)) % 2


def _stripes(random: Random) -> np.ndarray:
    phase = random.integers(1, 5) * _X + random.integers(-4, 5) * _Y
    return (phase % 1 < random.uniform(0.2, 0.8)).astype(float)


def _dots(random: Random) -> np.ndarray:
    count = random.integers(1, 6)
    distance = np.hypot(_X * count % 1 - 0.5, _Y * count % 1 - 0.5)
    return (distance > random.uniform(0.15, 0.42)).astype(float)


def _tiles(random: Random) -> np.ndarray:
    count = random.integers(2, 7)
    shades = random.uniform(0.4, 1.0, (count, count))[
        (_Y * count).astype(int), (_X * count).astype(int)
    ]
    return shades * (np.minimum(_X * count % 1, _Y * count % 1) > 0.08)


def _blotches(random: Random) -> np.ndarray:
    return np.round(_clouds(random) * 3) / 3


_PATTERNS: tuple[Callable[[Random], np.ndarray], ...] = (
    _clouds,
    _wood,
    _checks,
    _clouds,
    _stripes,
    _dots,
    _tiles,
    _blotches,
)


def _paint(pattern: np.ndarray, dark: np.ndarray, light: np.ndarray) -> np.ndarray:
    return np.rint(255 * (dark + pattern[..., None] * (light - dark))).astype(np.uint8)


@functools.cache
def generated_textures() -> tuple[np.ndarray, ...]:
    """Pale and faintly tinted, since they multiply a surface's own colour."""
    random, textures = np.random.default_rng(0), []
    for index in range(GENERATED):
        dark = random.uniform(0.3, 0.85) * random.uniform(0.8, 1.0, 3)
        textures.append(_paint(_PATTERNS[index % len(_PATTERNS)](random), dark, np.ones(3)))
    return tuple(textures)


@functools.cache
def generated_skies() -> tuple[np.ndarray, ...]:
    """Cube maps, like rooms with a different pattern on each wall."""
    random, skies = np.random.default_rng(1), []
    for _ in range(GENERATED):
        dark, light = (
            random.uniform(*shade) * random.uniform(0.5, 1.0, 3) for shade in ((0, 0.6), (0.3, 1))
        )
        walls = [_PATTERNS[index](random) for index in random.integers(len(_PATTERNS), size=6)]
        skies.append(_paint(np.array(walls), dark, light))
    return tuple(skies)


def find_pictures(folder: str | os.PathLike[str]) -> list[Path]:
    """List the pictures in a folder and its subfolders, in the order of their paths.

    Pillow decides what is a picture, and a warning names the other files. The path of one picture
    stands for a folder that holds it alone.
    """
    folder = Path(folder)
    if folder.is_file():
        return [folder]
    if not folder.is_dir():
        raise ValueError(f"there is no folder of pictures at {folder}")
    found: list[Path] = []
    skipped: list[Path] = []
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.is_file() and not hidden:
            (found if _is_picture(path) else skipped).append(path)
        if len(found) > MAX_PICTURES:
            raise ValueError(f"{folder} has too many pictures; it needs from 1 to {MAX_PICTURES}")
    names = ", ".join(str(path.relative_to(folder)) for path in skipped[:_MOST_NAMED])
    names += f" and {len(skipped) - _MOST_NAMED} more" if len(skipped) > _MOST_NAMED else ""
    note = f"Pillow cannot open {names}; save pictures as PNG or JPEG"
    if not found:
        raise ValueError(f"{folder} has 0 pictures" + (f": {note}" if skipped else ""))
    if skipped:
        warnings.warn(f"skipped {len(skipped)} of the files in {folder}: {note}", stacklevel=2)
    return found


def _is_picture(path: Path) -> bool:
    """A damaged picture counts as one, so that reading it raises."""
    try:
        with Image.open(path):
            return True
    except UnidentifiedImageError:
        return Image.registered_extensions().get(path.suffix.lower()) in Image.OPEN
    except Exception:
        return True


def max_side_in(folder: str | os.PathLike[str]) -> int:
    """Return the longest side that `load_folder` leaves a picture. A lone one stays larger."""
    return MAX_SIDE_ALONE if Path(folder).is_file() else MAX_SIDE


def load_folder(folder: str | os.PathLike[str]) -> tuple[np.ndarray, ...]:
    """Read what `find_pictures` lists. Large pictures are shrunk."""
    return tuple(read_picture(path, max_side_in(folder)) for path in find_pictures(folder))


def read_picture(path: str | os.PathLike[str], max_side: int | None = None) -> np.ndarray:
    """Return uint8 (H, W, 3), turned as its camera's tag asks, and white where it is clear."""
    try:
        with Image.open(path) as opened:
            if max_side:
                opened.draft("RGB", (max_side, max_side))
            image = _with_byte_channels(ImageOps.exif_transpose(opened))
            if image.has_transparency_data:
                white = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(white, image.convert("RGBA"))
            image = image.convert("RGB")
    except Exception as error:  # Pillow's decoders raise SyntaxError, IndexError and others
        raise ValueError(f"cannot read the picture {path}: {error}") from error
    if max_side:
        image.thumbnail((max_side, max_side))
    return np.asarray(image)


def _with_byte_channels(image: Image.Image) -> Image.Image:
    """Scale deep greys, which `convert` would clip."""
    if image.mode.startswith("I;16"):
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode not in ("I", "F"):
        return image
    values = np.asarray(image)
    low, high = values.min(), values.max()
    # These modes do not say what white is. Take the usual value, unless that leaves it all dark.
    for white in (1, 255, 65535):
        if low >= 0 and (white == 1 or high > white / 16) and high <= white:
            return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    raise ValueError(
        f"its values run from {low:g} to {high:g}, so white is unknown; save it with 8 bits"
    )
