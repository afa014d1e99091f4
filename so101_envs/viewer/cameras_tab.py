"""What does the policy see?"""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from so101_envs.viewer.probe import GRID_WORLDS, Snapshot
from so101_envs.viewer.timeline import Timeline
from so101_envs.viewer.widgets import paragraph

_ACROSS = 4
_TILE = 128  # pixels, or as near as a whole number of each pixel comes
_CAPTION = 16


def as_picture(name: str, image: np.ndarray) -> np.ndarray:
    """uint8 RGB, for an observation of any modality. Where nothing is hit, it is black."""
    if name.endswith("_rgb"):
        return image
    if name.endswith("_depth"):  # white at the lens, and half as bright at 0.4 m
        shades = np.where(image > 0, 0.4 / (0.4 + image), 0).repeat(3, axis=-1)
    elif name.endswith("_normals"):
        shades = (image + 1) / 2 * image.any(axis=-1, keepdims=True)
    else:
        shades = (0.25 + 0.75 * (image * (0.7549, 0.5698, 0.3247) % 1)) * (image >= 0)
    return (255 * shades).astype(np.uint8)


def sheet(pictures: dict[str, np.ndarray], across: int) -> np.ndarray:
    """Captioned tiles. A small picture is enlarged with no smoothing."""
    zoom = max(_TILE // max(picture.shape[1] for picture in pictures.values()), 1)
    height, width = (zoom * max(p.shape[axis] for p in pictures.values()) for axis in (0, 1))
    across = min(across, len(pictures))
    down = -(-len(pictures) // across)
    page = Image.new("RGB", (across * (width + 2), down * (height + _CAPTION)), "white")
    for index, (caption, picture) in enumerate(pictures.items()):
        left, top = index % across * (width + 2), index // across * (height + _CAPTION)
        page.paste(Image.fromarray(picture.repeat(zoom, 0).repeat(zoom, 1)), (left, top + _CAPTION))
        ImageDraw.Draw(page).text((left, top + 1), caption, "black", font_size=13)
    return np.asarray(page)


class CamerasTab:
    def __init__(self, gui: Any, timeline: Timeline) -> None:
        self._timeline, config = timeline, timeline.simulation.config
        self._names, blank = list(timeline.snapshots[-1].images), np.zeros((1, 1, 3), np.uint8)
        if not self._names:
            gui.add_html(
                paragraph("This environment has no cameras: its policy sees the state vector.")
            )
            return
        self._across = max(len(config.modalities), 2)
        self._own = gui.add_image(blank, format="png")
        self.choice = gui.add_dropdown("Across worlds", self._names)
        self._grid = gui.add_image(blank, format="png")
        self._missing = gui.add_html(
            paragraph("Another image was chosen at that step."), visible=False
        )
        if not config.randomization.components:
            gui.add_html(paragraph("Randomization is off. The 'visual' preset varies these."))

    def chosen(self) -> str:
        return self.choice.value if self._names else ""

    def show(self, now: Snapshot) -> None:
        if self._names:
            pictures = {name: as_picture(name, image) for name, image in now.images.items()}
            self._own.image = sheet(pictures, self._across)

    def show_grid(self, now: Snapshot) -> None:
        """Show that moment's frame of the world on show, and of its neighbours."""
        timeline = self._timeline
        if not (name := self.chosen()):
            return
        timeline.probe.grid_name = name
        if name not in now.grid and now is timeline.snapshots[-1]:
            now.grid |= timeline.probe.grid(now.world)
        self._grid.visible, self._missing.visible = name in now.grid, name not in now.grid
        if name in now.grid:
            worlds = enumerate(now.grid[name], now.world // GRID_WORLDS * GRID_WORLDS)
            tiles = {f"world {world}": as_picture(name, image) for world, image in worlds}
            self._grid.image = sheet(tiles, _ACROSS)
