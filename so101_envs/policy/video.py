"""A video of an evaluation's first few episodes, side by side, each over its sentence."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from so101_envs._support.files import write_atomically

EPISODES = 4
# The keywords with which an environment's `render` gives its frames.
KEYWORDS = {"render_mode": "rgb_array", "render_worlds": EPISODES, "render_resolution": (180, 240)}
_PERIOD_S, _COLUMNS, _BORDER = 0.1, 2, 4
_MOST_FRAMES = 600
_CAPTION_PX, _CAPTION_LETTERS = 42, 40


class Video:
    """Takes ten frames a second from each episode, for up to a minute."""

    def __init__(self) -> None:
        self._episodes: list[list[Image.Image]] = [[] for _ in range(EPISODES)]

    def wants(self, episode: int, time_s: float) -> bool:
        due = min(time_s / _PERIOD_S + 1e-6, _MOST_FRAMES)
        return episode < EPISODES and len(self._episodes[episode]) <= due

    def add(self, episode: int, time_s: float, frame: np.ndarray, caption: str) -> None:
        image = ImageOps.expand(Image.fromarray(frame), (0, 0, 0, _CAPTION_PX), "white")
        lines = "\n".join(textwrap.wrap(caption, _CAPTION_LETTERS, max_lines=3))
        ImageDraw.Draw(image).multiline_text(
            (2, len(frame) + 1), lines, "black", font_size=12, spacing=1
        )
        while self.wants(episode, time_s):
            self._episodes[episode].append(image)

    def save(self, path: Path, successes: Sequence[bool]) -> None:
        """Write an animated WebP. An episode that is over has a green border, or a red one."""
        episodes = [frames for frames in self._episodes if frames]
        width, height = (side + 2 * _BORDER for side in episodes[0][0].size)
        size = width * min(len(episodes), _COLUMNS), height * math.ceil(len(episodes) / _COLUMNS)
        sheets = [Image.new("RGB", size, "white") for _ in range(max(map(len, episodes)) + 1)]
        for episode, frames in enumerate(episodes):
            row, column = divmod(episode, _COLUMNS)
            verdict = "limegreen" if successes[episode] else "red"
            for index, sheet in enumerate(sheets):
                frame, colour = (
                    (frames[index], "white") if index < len(frames) else (frames[-1], verdict)
                )
                sheet.paste(ImageOps.expand(frame, _BORDER, colour), (column * width, row * height))
        durations = [round(1000 * _PERIOD_S)] * (len(sheets) - 1) + [1000]
        with write_atomically(path) as file:
            sheets[0].save(file, "webp", append_images=sheets[1:], duration=durations, loop=0)
