"""One camera's frames, from the order in which they are drawn to one video of whole episodes."""

import io
import math
import tempfile
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

# A fixed quantiser and a key frame at each episode's start make an episode's pixels independent of
# its neighbours in the file. A key frame every two, as in LeRobot, keeps random access quick.
_X264 = {"qp": "18", "g": "2", "bf": "0", "preset": "veryfast", "forced-idr": "1", "threads": "1"}
_SAMPLE_SIDE = 12  # frames, rows and columns in the sample of an episode's pixels


class Reel:
    """Holds the frames in a nameless file, so that memory does not grow with an episode."""

    def __init__(self, size: tuple[int, int], worlds: int, folder: Path | None) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (close does it)
        self._shape = (*size, 3)
        self._offsets: list[list[int]] = [[] for _ in range(worlds)]

    def add(self, frames: np.ndarray, worlds: Iterable[int]) -> None:
        for world in worlds:
            self._offsets[world].append(self._file.tell())
            self._file.write(frames[world].data)

    def _frames(self, offsets: Iterable[int]) -> Iterator[np.ndarray]:
        for offset in offsets:
            self._file.seek(offset)
            yield np.frombuffer(self._file.read(math.prod(self._shape)), np.uint8).reshape(
                self._shape
            )

    def encode(self, worlds: Iterable[int], fps: Fraction) -> bytes:
        """An MP4 of those worlds' episodes, one after another."""
        video = io.BytesIO()
        with av.open(video, "w", format="mp4") as container:
            stream = container.add_stream("libx264", fps, options=_X264)
            (stream.height, stream.width), stream.pix_fmt = self._shape[:2], "yuv420p"
            for world in worlds:
                for step, pixels in enumerate(self._frames(self._offsets[world])):
                    frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
                    if step == 0:
                        frame.pict_type = av.video.frame.PictureType.I
                    container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return video.getvalue()

    def sample(self, world: int) -> np.ndarray:
        """(pixels, 3), spread evenly over an episode, for the dataset's statistics."""
        offsets = np.array(self._offsets[world])
        steps, rows, columns = (
            ((np.arange(_SAMPLE_SIDE) + 0.5) * length / _SAMPLE_SIDE).astype(int)
            for length in (len(offsets), *self._shape[:2])
        )
        frames = self._frames(offsets[steps])
        return np.stack([frame[np.ix_(rows, columns)] for frame in frames]).reshape(-1, 3)

    def close(self) -> None:
        self._file.close()
