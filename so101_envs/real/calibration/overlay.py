"""The fitted camera's view, drawn over the photograph."""

import mujoco
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from so101_envs.rendering.model_renderer import ModelRenderer

SEEN, FITTED, OUTLINE = (0, 255, 0), (255, 0, 255), (0, 255, 255)
_MOST_RENDERED = 960  # pixels along the longer side


def arm_outline(
    model: mujoco.MjModel, base: str, camera: str, qpos: np.ndarray, size: tuple[int, int]
) -> Image.Image:
    """A mask of (height, width), set along the edges of the arm's bodies."""
    shrink = min(_MOST_RENDERED / max(size), 1.0)
    small = (max(round(size[0] * shrink), 1), max(round(size[1] * shrink), 1))
    renderer = ModelRenderer(model, 1, {camera: small}, ["segmentation"], opaque=True, device="cpu")
    geoms = renderer.render(qpos[None])[f"{camera}_segmentation"].numpy()[0, ..., 0]
    bodies = model.geom_bodyid[geoms]
    bodies[(geoms < 0) | (model.body_rootid[bodies] != model.body(base).id)] = -1
    edges = Image.fromarray((bodies + 1).astype(np.uint8)).filter(ImageFilter.FIND_EDGES)
    return edges.point(lambda level: 255 * (level > 0)).resize(
        size[::-1], Image.Resampling.BILINEAR
    )


def draw_overlay(
    photo: np.ndarray, outline: Image.Image, seen: np.ndarray, fitted: np.ndarray, caption: str
) -> Image.Image:
    """A ring where each point was seen, and a cross where the fitted camera puts it."""
    image = Image.fromarray(photo)
    image.paste(OUTLINE, mask=outline)
    draw, radius = ImageDraw.Draw(image), max(image.height // 100, 4)
    width = max(radius // 5, 1)
    for (x, y), (u, v) in zip(seen, fitted.clip(-1e4, 1e4), strict=True):
        draw.circle((x, y), radius, outline=SEEN, width=width)
        for line in ((x, y, u, v), (u - radius, v, u + radius, v), (u, v - radius, u, v + radius)):
            draw.line(line, FITTED, width)
    font, at = ImageFont.load_default(max(image.width // 55, 10)), float(radius)
    legend = (("o seen", SEEN), ("+ fitted", FITTED), ("model's arm", OUTLINE), (caption, "white"))
    for text, colour in legend:
        draw.text((at, radius), text, colour, font, stroke_width=2, stroke_fill="black")
        at += draw.textlength(f"{text}    ", font)
    return image
