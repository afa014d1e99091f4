"""From a webcam's frame to the image that the policy was trained on."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from so101_envs.camera import SHAPE_TOLERANCE, Camera, Intrinsics, crop_edges, same_shape
from so101_envs.policy.file import Policy

USUAL_FRAME, USUAL_FPS = (480, 640), 30


@dataclass(frozen=True)
class View:
    """One of a policy's cameras.

    Attributes:
        name: The camera's.
        camera: Its definition, or None if it is the model's own.
        size: The (height, width) of the policy's images.
        antialias: How many samples the simulator took along each side of a pixel.
    """

    name: str
    camera: Camera | None
    size: tuple[int, int]
    antialias: int

    @property
    def lens(self) -> Intrinsics | None:
        return self.camera.intrinsics if self.camera else None

    @property
    def usual_frame(self) -> tuple[int, int]:
        """The (height, width) to ask a webcam for."""
        return (self.lens.height, self.lens.width) if self.lens else USUAL_FRAME

    def box(self, frame: tuple[int, ...]) -> tuple[float, float, float, float]:
        """Give (left, top, right, bottom) of what the policy sees in a frame of (height, width).

        With no intrinsics, `fovy_deg` spans the frame's shorter side, even if it is on its side.
        """
        height, width = frame[:2]
        if self.camera and (lens := self.camera.intrinsics):
            if not same_shape((height, width), (lens.height, lens.width)):
                raise ValueError(
                    f"camera {self.name!r} was calibrated at {lens.width}x{lens.height}, and its "
                    f"frames of {width}x{height} have another shape"
                )
            return crop_edges(self.camera, self.size, (height, width))
        side = min(height, width)
        seen = side * self.size[1] / self.size[0]
        if seen > width * (1 + SHAPE_TOLERANCE):
            raise ValueError(
                f"the policy's {self.size[1]}x{self.size[0]} images from camera {self.name!r} are "
                f"wider in shape than its frames of {width}x{height}; ask it for wider ones"
            )
        left, top = max(width - seen, 0) / 2, (height - side) / 2
        return left, top, width - left, height - top

    def image(self, frame: np.ndarray) -> np.ndarray:
        """Crop a frame, and sample it at the points where the simulator casts its rays.

        An average over each pixel would be smoother than anything the policy has seen.
        """
        samples = (self.size[1] * self.antialias, self.size[0] * self.antialias)
        sampled = Image.fromarray(frame).transform(
            samples, Image.Transform.EXTENT, self.box(frame.shape), Image.Resampling.BILINEAR
        )
        return np.asarray(sampled.reduce(self.antialias))


def views_of(policy: Policy) -> dict[str, View]:
    own = {c.name: c for c in policy.keyword("cameras") if isinstance(c, Camera)}
    antialias = policy.keyword("antialias")
    return {n: View(n, own.get(n), size, antialias) for n, size in policy.image_sizes.items()}
