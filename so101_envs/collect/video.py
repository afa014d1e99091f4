"""Encoding each episode's frames by itself, and joining the episodes into one video."""

import io
import os
from collections.abc import Iterable
from fractions import Fraction

import av
import numpy as np

from so101_envs.collect.codec import Codec


class Encoder:
    """Turns one episode's frames into the bytes of an MP4."""

    def __init__(self, codec: Codec, size: tuple[int, int], fps: Fraction) -> None:
        os.environ.setdefault("SVT_LOG", "1")  # or the AV1 encoder prints a page each time
        self._file = io.BytesIO()
        self._container = av.open(self._file, "w", format="mp4")
        self._stream = self._container.add_stream(codec.name, fps, options=dict(codec.options))
        (self._stream.height, self._stream.width), self._stream.pix_fmt = size, codec.pixel_format

    def add(self, frames: np.ndarray) -> None:
        for pixels in frames:
            self._container.mux(self._stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))

    def finish(self) -> bytes:
        self._container.mux(self._stream.encode())
        self._container.close()
        return self._file.getvalue()


def join(videos: Iterable[bytes], fps: Fraction) -> bytes:
    """Put videos of the same settings end to end, without encoding them again."""
    file, stream, frames = io.BytesIO(), None, 0
    with av.open(file, "w", format="mp4") as whole:
        for video in videos:
            with av.open(io.BytesIO(video), "r") as part:
                source = part.streams.video[0]
                stream = stream or whole.add_stream_from_template(source, opaque=True)
                stream.time_base = source.time_base  # LeRobot's merge takes it to be its own
                shift = round(frames / fps / source.time_base)
                for packet in (each for each in part.demux(source) if each.size):
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream, frames = stream, frames + 1
                    whole.mux(packet)
    return file.getvalue()
