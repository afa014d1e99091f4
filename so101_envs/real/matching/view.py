"""One camera's chosen frames, and the numbers that are fitted to them.

A place in an image is measured from its middle, in heights, to the right and down.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from so101_envs.camera import Camera, Intrinsics
from so101_envs.real.dataset import Moment
from so101_envs.real.matching.arm import CadArm, Rendered
from so101_renderers import LensModel

# What all cameras share: how much more each encoder reads than the truth, and the table's height.
OFFSETS, ROLL, TABLE, SHARED = slice(0, 6), 4, 6, 7
# A camera's own. Its focal length and the aspect of its pixels are logarithms.
POSITION, TURN, FOCAL, K1, CENTRE, ASPECT, DELAY = (
    slice(0, 3),
    slice(3, 6),
    6,
    7,
    slice(8, 10),
    10,
    11,
)
OWN = 12
# Each frame's own: the play in each joint, and then how much later it is than the delay says.
JITTER = 7

USUAL_DELAY_S = 0.08
_WINDOW_S = np.linspace(-0.6, 0.2, 81)  # the readings that are kept round each frame


@dataclass(frozen=True)
class Pose:
    """A camera on a body, whose `numbers` turn it away from a first guess."""

    first_turn: Rotation
    numbers: np.ndarray

    @classmethod
    def guess(cls, position: np.ndarray, turn: Rotation, fovy_deg: float) -> "Pose":
        numbers = np.zeros(OWN)
        numbers[POSITION], numbers[K1], numbers[DELAY] = position, -0.02, USUAL_DELAY_S
        numbers[FOCAL] = -np.log(2 * np.tan(np.radians(fovy_deg) / 2))
        return cls(turn, numbers)

    def moved(self, change: np.ndarray) -> "Pose":
        return Pose(self.first_turn, self.numbers + change)

    @property
    def turn(self) -> Rotation:
        return self.first_turn * Rotation.from_rotvec(self.numbers[TURN])

    @property
    def body_from_camera(self) -> np.ndarray:
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = self.turn.as_matrix(), self.numbers[POSITION]
        return matrix

    @property
    def focal(self) -> np.ndarray:
        return np.exp(self.numbers[FOCAL] + np.array([self.numbers[ASPECT], 0.0]))

    @property
    def fovy_deg(self) -> float:
        edges = self.rays(np.array([[0, -0.5], [0, 0.5]]))
        return float(np.degrees(np.ptp(np.arctan(edges[:, 1]))))

    @property
    def distortion(self) -> tuple[float, float]:
        """OpenCV's k1 and k2. With this k2, the corners never fold back into the image."""
        return float(self.numbers[K1]), float(self.numbers[K1] ** 2)

    def _stretch(self, flat: np.ndarray) -> np.ndarray:
        squared, (k1, k2) = np.square(flat).sum(axis=-1, keepdims=True), self.distortion
        return 1 + squared * (k1 + k2 * squared)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Give the places of (..., 3) points in the camera's frame, which looks along -z."""
        flat = (points[..., :2] * (1, -1) / np.maximum(-points[..., 2:], 1e-3)).clip(-3, 3)
        return self.focal * flat * self._stretch(flat) + self.numbers[CENTRE]

    def rays(self, places: np.ndarray) -> np.ndarray:
        """Give the points at a depth of 1 that are seen at (..., 2) places."""
        flat = imaged = (places - self.numbers[CENTRE]) / self.focal
        for _ in range(12):
            flat = 0.5 * (flat + imaged / self._stretch(flat))
        return np.concatenate([flat * (1, -1), -np.ones_like(flat[..., :1])], axis=-1)

    def camera(self, name: str, body: str, size: tuple[int, int]) -> Camera:
        """Describe it for frames of (height, width)."""
        height, width = size
        centre = height * self.numbers[CENTRE] + (np.array([width, height]) - 1) / 2
        fx, fy, cx, cy = np.r_[height * self.focal, centre].round(2).tolist()
        return Camera(
            name,
            self.numbers[POSITION].round(5).tolist(),
            quat=self.turn.as_quat(scalar_first=True).round(6).tolist(),
            body=body,
            intrinsics=Intrinsics(
                fx, fy, cx, cy, width, height, np.round(self.distortion, 5).tolist()
            ),
            crop=(0, 0, width, height),
        )


@dataclass
class View:
    """A camera's frames, with its fit so far.

    Attributes:
        frames: (frames, height, width, 3) bytes, from the `moments`.
        body: The arm's body that carries it, or 0 if it is fixed.
        jitter: (frames, JITTER).
    """

    arm: CadArm
    moments: list[Moment]
    frames: np.ndarray
    body: int
    pose: Pose
    jitter: np.ndarray = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        self.jitter = np.zeros((len(self.frames), JITTER))
        self._readings = np.array(
            [
                [np.interp(e.time_s[row] + _WINDOW_S, e.time_s, joint) for joint in e.reading.T]
                for e, row in self.moments
            ]
        )

    def joints(self, shared: np.ndarray, later_s: float = 0.0) -> np.ndarray:
        """Give the (frames, 6) true positions that the frames show."""
        times = later_s - self.pose.numbers[DELAY] - self.jitter[:, -1]
        place = np.interp(times, _WINDOW_S[:-1], np.arange(len(_WINDOW_S) - 1))
        rows, before, share = np.arange(len(place)), place.astype(int), place[:, None] % 1
        ends = self._readings[rows, :, before], self._readings[rows, :, before + 1]
        return ends[0] + share * (ends[1] - ends[0]) - shared[OFFSETS] + self.jitter[:, :-1]

    def speeds(self, shared: np.ndarray) -> np.ndarray:
        return (self.joints(shared, 0.03) - self.joints(shared, -0.03)) / 0.06

    def camera_from_body(self, pose: Pose, joints: np.ndarray) -> np.ndarray:
        """Give (frames, bodies, 4, 4). Body 0 is the world."""
        bodies = self.arm.poses(joints)
        return np.linalg.inv(bodies[:, self.body] @ pose.body_from_camera)[:, None] @ bodies

    def size_at(self, height: int) -> tuple[int, int]:
        """Give a size of the frames' shape, with as many pixels as a 4:3 image of that height."""
        shape = np.array(self.frames.shape[1:3])
        scaled = shape * min(height * np.sqrt(4 / 3 / shape.prod()), 1.0)
        return round(scaled[0]), round(scaled[1])

    def places(self, pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Convert (..., 2) columns and rows of an image of that size."""
        return ((pixels + 0.5) / size[::-1] - 0.5) * self.extent

    @property
    def extent(self) -> np.ndarray:
        """The frames' width and height, in heights."""
        return np.array([self.frames.shape[2] / self.frames.shape[1], 1.0])

    def render(self, shared: np.ndarray, size: tuple[int, int]) -> Rendered:
        pose = self.pose
        lens = np.r_[pose.focal / self.extent, pose.numbers[CENTRE] / self.extent + 0.5]
        poses = self.camera_from_body(pose, self.joints(shared))
        return self.arm.render(poses, size, lens, LensModel(distortion=pose.distortion))
