"""Pictures for textures and backgrounds: generated patterns, or a folder of the user's."""

import functools
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

GENERATED = 64  # textures, and as many skies
MAX_PICTURES = 1024
MAX_SIDE = 512
_SIDE = 64
_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff")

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


def load_folder(folder: str | os.PathLike[str]) -> tuple[np.ndarray, ...]:
    """Its pictures, and its subfolders', in the order of their paths. Large ones are shrunk."""
    folder = Path(folder)
    if not folder.is_dir():
        raise ValueError(f"there is no folder of pictures at {folder}")
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not 0 < len(paths) <= MAX_PICTURES:
        raise ValueError(
            f"{folder} has {len(paths)} pictures ({', '.join(_SUFFIXES)}); "
            f"it needs from 1 to {MAX_PICTURES}"
        )
    return tuple(read_picture(path, MAX_SIDE) for path in paths)


def read_picture(path: str | os.PathLike[str], max_side: int | None = None) -> np.ndarray:
    """uint8 (H, W, 3), turned as its camera's tag asks."""
    try:
        with Image.open(path) as opened:
            if max_side:
                opened.draft("RGB", (max_side, max_side))
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I;16"):  # `convert` would clip it
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = image.convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read the picture {path}: {error}") from error
    if max_side:
        image.thumbnail((max_side, max_side))
    return np.asarray(image)
