"""The desk without the arm or its objects, and the sheet by which the user judges the match."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from so101_envs.real.matching.arm import transformed
from so101_envs.real.matching.frames import grown, masked_quantile, resized
from so101_envs.real.matching.view import View
from so101_envs.robots.profiles import Desk

UNSHADED_SHARE = 0.75  # a quantile above the median leaves out more of the arm's shadows
_TABLE_M_PER_TEXEL = 0.0015
_HELD_M, _CONTAINER_M = (0.035, 0.05), (0.095, 0.07)  # radii and heights, taken and left
_MOST_WRIST_FRAMES, _FARTHEST_M = 24, 0.4
_SHEET_HEIGHT, SHEET_ROWS = 240, 4


def _pixels(view: View, camera_from_world: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Give the columns and rows at which a frame shows (..., 3) points. They are -1 behind it."""
    local = transformed(camera_from_world, points)
    pixels = (view.pose.project(local) / view.extent + 0.5) * view.frames.shape[2:0:-1] - 0.5
    return np.where(local[..., 2:] < -0.01, pixels, -1).astype(np.float32)


def hidden_pixels(
    view: View, shared: np.ndarray, places: Mapping[int, np.ndarray], table_m: float
) -> np.ndarray:
    """Mark the arm in each frame, and wherever its episode took or left something."""
    hidden = grown(view.render(shared, view.frames.shape[1:3]).body > 0, 4).astype(np.uint8)
    cameras = view.camera_from_body(view.pose, view.joints(shared))[:, 0]
    ring = np.exp(2j * np.pi * np.arange(16) / 16).view(float).reshape(-1, 2)
    for mask, camera, (episode, _) in zip(hidden, cameras, view.moments, strict=True):
        for index, place in enumerate(places[episode.number]):
            radius, height = (_HELD_M, _CONTAINER_M)[index % 2]
            points = [np.c_[place[:2] + radius * ring, [table_m + z] * 16] for z in (0, height)]
            outline = cv2.convexHull(_pixels(view, camera, np.vstack(points)).astype(np.int32))
            cv2.fillConvexPoly(mask, outline, 1)
    return hidden > 0


def table_top(
    sights: Sequence[tuple[View, np.ndarray, np.ndarray]], shared: np.ndarray, desk: Desk
) -> np.ndarray:
    """Give the table from above, from each view with some images and their hidden pixels.

    A fixed camera's picture is used wherever it reaches, since a wrist camera's has seams.
    """
    x, y = (np.arange(*ends, _TABLE_M_PER_TEXEL) for ends in (desk.table_x_m, desk.table_y_m))
    points = np.dstack(np.broadcast_arrays(x, y[::-1, None], desk.table_height_m))
    layers, hidden, covered = [], [], np.zeros(points.shape[:2], bool)
    for view, images, masks in sorted(sights, key=lambda sight: sight[0].body):
        cameras = view.camera_from_body(view.pose, view.joints(shared))[:, 0]
        for camera, image, mask in list(zip(cameras, images, masks, strict=False))[
            :_MOST_WRIST_FRAMES
        ]:
            pixels = _pixels(view, camera, points)
            is_seen = cv2.remap((~mask).astype(np.uint8), pixels, None, cv2.INTER_NEAREST) > 0
            if view.body:
                is_seen &= transformed(camera, points)[..., 2] > -_FARTHEST_M
            layers.append(
                cv2.remap(image, pixels, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
            )
            hidden.append(~is_seen | covered)
            covered = covered | (is_seen & (view.body == 0))
    return masked_quantile(np.array(layers), np.array(hidden), UNSHADED_SHARE)


def sheet(rows: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Image.Image:
    """Put each camera's real frames above its simulated ones, and the blend of the two below."""
    strips, font = [], ImageFont.load_default(16)
    for caption, (real, simulated) in rows.items():
        size = (_SHEET_HEIGHT, round(_SHEET_HEIGHT * real.shape[2] / real.shape[1]))
        real, simulated = (np.hstack(list(resized(each, size))) for each in (real, simulated))
        blend = real // 2 + simulated // 2
        for name, pixels in (("real", real), ("simulated", simulated), ("blended", blend)):
            strips.append(strip := Image.fromarray(pixels))
            label = f"{caption}, {name}"
            ImageDraw.Draw(strip).text((6, 4), label, "white", font, stroke_width=2, stroke_fill=0)
    page = Image.new("RGB", (max(s.width for s in strips), _SHEET_HEIGHT * len(strips)), "white")
    for index, strip in enumerate(strips):
        page.paste(strip, (0, index * _SHEET_HEIGHT))
    return page
