"""The real cameras' images beside the simulated ones, with the arm in the same pose."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from so101_envs.config import Config
from so101_envs.policy.file import Policy
from so101_envs.real.deploy.frames import View, views_of
from so101_envs.rendering.model_renderer import ModelRenderer
from so101_envs.scene.build import build_scene

_TILE_HEIGHT, _LABEL_HEIGHT, _GAP = 256, 22, 4
_COLUMNS = ("real", "simulated", "both", "real, as the policy sees it", "simulated, likewise")


def compare(
    policy: Policy, config: Config, positions: np.ndarray, frames: Mapping[str, np.ndarray]
) -> Image.Image:
    """Draw a row for each camera. The objects' poses are unknown, so our table is bare."""
    scene = build_scene(config)
    qpos, views = scene.model.key_qpos[:1].copy(), views_of(policy)
    qpos[0, scene.model.jnt_qposadr[scene.servo_joints]] = positions - scene.desk.zero_offsets_rad
    options: dict[str, Any] = {"shadows": config.shadows, "antialias": config.antialias}
    small, large = (
        ModelRenderer(scene.model, 1, sizes, device="cpu", **options).render(qpos)
        for sizes in (policy.image_sizes, {name: _enlarged(view) for name, view in views.items()})
    )
    rows = {}
    for name, view in views.items():
        simulated, seen = (
            Image.fromarray(each[f"{name}_rgb"].numpy()[0]) for each in (large, small)
        )
        real = Image.fromarray(frames[name]).resize(
            simulated.size, box=view.box(frames[name].shape)
        )
        inputs = (Image.fromarray(view.image(frames[name])), seen)
        rows[name] = [real, simulated, Image.blend(real, simulated, 0.5)]
        rows[name] += [image.resize(real.size, Image.Resampling.NEAREST) for image in inputs]
    return _sheet(rows)


def _enlarged(view: View) -> tuple[int, int]:
    factor = math.ceil(_TILE_HEIGHT / view.size[0])
    return factor * view.size[0], factor * view.size[1]


def _sheet(rows: Mapping[str, list[Image.Image]]) -> Image.Image:
    width = max(tiles[0].width for tiles in rows.values()) + _GAP
    height = max(tiles[0].height for tiles in rows.values()) + _LABEL_HEIGHT
    sheet = Image.new("RGB", (width * len(_COLUMNS) - _GAP, height * len(rows)), "white")
    draw = ImageDraw.Draw(sheet)
    for row, (name, tiles) in enumerate(rows.items()):
        for column, (label, tile) in enumerate(zip(_COLUMNS, tiles, strict=True)):
            left, top = column * width, row * height
            draw.text((left + 2, top + 3), f"{name}: {label}", "black", font_size=14)
            sheet.paste(tile, (left, top + _LABEL_HEIGHT))
    return sheet
