"""The contact sheet and the animation of stage 3."""

from pathlib import Path

import numpy as np
from PIL import Image

from so101_envs._support.files import write_atomically
from so101_envs._support.progress import counted
from so101_envs.rendering.model_renderer import ModelRenderer
from so101_envs.scene.build import Scene
from so101_envs.scene.config import BUILTIN_CAMERAS

_MOMENTS = 6
_ANIMATED_WORLDS = 3
_ANIMATION_SIDE = 192
_ANIMATION_STRIDE = 3


def _grid(tiles: np.ndarray) -> Image.Image:
    """From (rows, columns, H, W, 3), with a thin white border about each."""
    bordered = np.pad(tiles, ((0, 0), (0, 0), (1, 1), (1, 1), (0, 0)), constant_values=255)
    return Image.fromarray(np.concatenate(np.concatenate(bordered, axis=1), axis=1))


def save_contact_sheet(frames: np.ndarray, lengths: np.ndarray, path: Path) -> None:
    """A row for each world's first episode. `frames` is (steps, worlds, cameras, H, W, 3)."""
    rows = [
        np.concatenate(frames[np.linspace(0, length, _MOMENTS).astype(int), world])
        for world, length in enumerate(lengths)
    ]
    sheet = _grid(np.array(rows))
    with write_atomically(path) as file:
        sheet.resize((2 * sheet.width, 2 * sheet.height), Image.Resampling.NEAREST).save(
            file, "png"
        )


def save_animation(
    scene: Scene, qpos: np.ndarray, lengths: np.ndarray, device: str, path: Path
) -> None:
    """The first few worlds' first episodes, in real time. `qpos` is (steps, worlds, nq)."""
    lengths = lengths[:_ANIMATED_WORLDS]
    sizes = dict.fromkeys(BUILTIN_CAMERAS, (_ANIMATION_SIDE, _ANIMATION_SIDE))
    renderer, frames = ModelRenderer(scene.model, len(lengths), sizes, device=device), []
    for step in counted(
        range(0, lengths.max() + _ANIMATION_STRIDE, _ANIMATION_STRIDE), "animating"
    ):
        images = renderer.render(qpos[np.minimum(step, lengths), np.arange(len(lengths))])
        frames.append(_grid(np.array([image.numpy() for image in images.values()])))
    durations = [round(1000 * _ANIMATION_STRIDE / scene.control_hz)] * (len(frames) - 1) + [1000]
    with write_atomically(path) as file:
        frames[0].save(
            file, "gif", save_all=True, append_images=frames[1:], duration=durations, loop=0
        )
