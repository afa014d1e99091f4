"""A LeRobot dataset's description and its videos, read without LeRobot."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from so101_envs._support.documents import read_text
from so101_envs.real.logs import Episode, check_downloaded, read_log
from so101_envs.real.units import CalibrationChoice

IMAGES = "observation.images."
Moment = tuple[Episode, int]  # and a row of it


class Dataset:
    """A recording of an SO-101. It raises ValueError, with the cause, if it cannot be read.

    Attributes:
        log: Its readings and targets.
        info: Its `meta/info.json`.
        cameras: Each video's (height, width), by the camera's name.
    """

    def __init__(
        self, root: Path, units: str | None = None, calibration: CalibrationChoice | None = None
    ) -> None:
        self.root = root = root.expanduser()
        if not root.is_dir():
            raise ValueError(f"{root} is not a folder, so it is not a LeRobot dataset")
        self.log = read_log(root, units, calibration)
        self.info: dict[str, Any] = json.loads(read_text(root / "meta" / "info.json"))
        try:
            self.fps = float(self.info["fps"])
            self.cameras = {
                key.removeprefix(IMAGES): _size(feature)
                for key, feature in self.info["features"].items()
                if key.startswith(IMAGES) and feature["dtype"] == "video"
            }
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"the meta/info.json of {root} is damaged: {error!r}") from error

    @functools.cached_property
    def _places(self) -> dict[int, dict[str, Any]]:
        """Give each episode's row of `meta/episodes`, which datasets have from version 3 on."""
        import pyarrow.parquet as pq

        rows = []
        for path in sorted(self.root.glob("meta/episodes/*/*.parquet")):
            names = [n for n in pq.read_schema(path).names if not n.startswith("stats/")]
            rows += pq.read_table(path, columns=names).to_pylist()
        return {row["episode_index"]: row for row in rows}

    def _video(self, camera: str, number: int) -> tuple[Path, float]:
        """Give the file that has an episode, and the time in it at which the episode begins."""
        key = IMAGES + camera
        chunk = number // self.info.get("chunks_size", 1000)
        parts = {"video_key": key, "episode_index": number, "episode_chunk": chunk}
        try:
            if self._places:
                for name in ("chunk_index", "file_index", "from_timestamp"):
                    parts[name] = self._places[number][f"videos/{key}/{name}"]
            path = self.root / self.info["video_path"].format(**parts)
        except (KeyError, IndexError, AttributeError) as error:
            raise ValueError(
                f"{self.root} does not say where episode {number}'s {key} is"
            ) from error
        if not path.is_file():
            raise ValueError(f"{path} is missing; download the dataset with its videos")
        check_downloaded(path)
        return path, float(parts.get("from_timestamp", 0.0))

    def check_videos(self) -> None:
        for camera in self.cameras:
            for episode in self.log.episodes:
                self._video(camera, episode.number)

    def frames(self, camera: str, moments: Sequence[Moment], size: tuple[int, int]) -> np.ndarray:
        """Decode only those frames, as (moments, height, width, 3) bytes of that size."""
        import av

        found = np.empty((len(moments), *size, 3), np.uint8)
        for index, (episode, row) in enumerate(moments):
            path, start_s = self._video(camera, episode.number)
            time_s = start_s + episode.start_s + episode.time_s[row]
            try:
                with path.open("rb") as file, av.open(file, "r", format="mp4") as container:
                    container.seek(int((time_s + 0.25 / self.fps) * av.time_base))
                    decoded = container.decode(video=0)
                    frame = next(f for f in decoded if f.time > time_s - 0.5 / self.fps)
                    shape = {"height": size[0], "width": size[1], "interpolation": "AREA"}
                    found[index] = frame.to_ndarray(format="rgb24", **shape)
            except (av.FFmpegError, StopIteration, IndexError) as error:
                raise ValueError(f"{path} is damaged, or ends before {time_s:.1f} s") from error
        return found


def _size(feature: dict[str, Any]) -> tuple[int, int]:
    sides = dict(zip(feature.get("names") or (), feature["shape"], strict=False))
    return int(sides.get("height", feature["shape"][0])), int(
        sides.get("width", feature["shape"][1])
    )
