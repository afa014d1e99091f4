"""Finding roughly where a fixed camera is, with no first guess.

From the right place, points on the arm land where a frame differs from the others. Many cameras
from all round the arm climb that score at once.
"""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from so101_envs.real.matching.frames import blurred, resized
from so101_envs.real.matching.view import DELAY, OWN, SHARED, Pose, View

_POINTS = 96
_CHANGED = (8.0, 28.0)  # levels of 255, between which a pixel comes to count as changed
_FIRST_CAMERAS = 6000
# For each round: how many cameras go on, the blur in pixels, the steps, and their size.
_ROUNDS = ((160, 4.0, 25, 0.04), (40, 2.0, 40, 0.02), (16, 1.0, 50, 0.008))
_DISTINCT_RAD = 0.25
_DELAY_UNIT_S = 0.2


def _changes(view: View) -> np.ndarray:
    """Give how much more each pixel has changed in each frame than it usually has."""
    frames = resized(view.frames, view.size_at(90)).astype("f")
    change = np.abs(frames - np.median(frames, axis=0)).max(axis=-1)
    numbers = np.array([episode.number for episode, _ in view.moments])
    for index, frame in enumerate(frames):  # what stays for a whole episode is an object
        if len(others := frames[numbers == numbers[index]]) > 2:
            change[index] = np.minimum(change[index], np.abs(others - frame).max(axis=(0, -1)))
    changed = np.interp(change, _CHANGED, (0, 1)).astype("f")
    return changed - changed.mean(axis=0)


def _turns(cameras: torch.Tensor) -> torch.Tensor:
    """Give each camera's axes as rows, from its bearing, elevation and roll."""
    (cos_b, cos_e, cos_r), (sin_b, sin_e, sin_r) = cameras[:, :3].T.cos(), cameras[:, :3].T.sin()
    back = torch.stack([cos_b * cos_e, sin_b * cos_e, sin_e], 1)
    level = torch.stack([-sin_b, cos_b, 0 * sin_b], 1)
    right = cos_r[:, None] * level + sin_r[:, None] * torch.linalg.cross(back, level)
    return torch.stack([right, torch.linalg.cross(back, right), back], 1)


def search(view: View, count: int) -> list[Pose]:
    """Give up to that many unlike guesses, the best first.

    Here a camera is three angles; the place in the image of the arm's middle; the logarithms of
    the scale there and of the focal length; and the delay.
    """
    shared, rng, changes = np.zeros(SHARED), np.random.default_rng(0), _changes(view)
    now, before = (view.arm.moving_points(view.joints(shared, t), _POINTS) for t in (0, -0.05))
    middle = now.mean(axis=(0, 1))
    points = torch.tensor(np.hstack([now - middle, (before - now) / 0.05 * _DELAY_UNIT_S])).float()
    half = torch.tensor(view.extent / 2).float()

    def scores(cameras: torch.Tensor, images: torch.Tensor) -> torch.Tensor:
        turned = torch.einsum("cij,fpj->ifcp", _turns(cameras), points)
        x, y, scale, focal, delay = cameras[:, 3:].T[..., None]
        seen = turned[..., :_POINTS] + delay * turned[..., _POINTS:]
        shrink = 1 / (1 - seen[2] * (scale - focal).exp()).clamp(min=0.2)
        across = torch.stack([x + seen[0] * scale.exp(), y - seen[1] * scale.exp()], -1)
        grid = across * shrink[..., None] / half
        return torch.nn.functional.grid_sample(images, grid, align_corners=False).mean((0, 1, 3))

    # The guesses are aimed at where the frames change most.
    busy = np.square(changes).mean(axis=0) ** 2 + 1e-12
    pixels = np.unravel_index(rng.choice(busy.size, _FIRST_CAMERAS, p=_shares(busy)), busy.shape)
    places = view.places(np.column_stack(pixels[::-1]), busy.shape)
    low, high = (-np.pi, 0.0, -np.pi, 0, 0, 0.0, 0.0, 0), (np.pi, 1.57, np.pi, 0, 0, 1.1, 0.0, 0)
    guesses = rng.uniform(low, high, (_FIRST_CAMERAS, len(low)))
    guesses[::2, 2] *= 0.05  # most cameras are upright
    guesses[:, 3:5] = 0.5 * (places + np.median(places, axis=0))
    cameras = torch.tensor(guesses).float()
    for kept, sigma_px, steps, rate in _ROUNDS:
        images = torch.tensor(np.array([blurred(each, sigma_px) for each in changes]))[:, None]
        found = torch.cat([scores(part, images) for part in cameras.split(500)])
        cameras = cameras[found.argsort(descending=True)[:kept]].requires_grad_()
        adam = torch.optim.Adam([cameras], rate, maximize=True)
        for _ in range(steps):
            adam.zero_grad()
            scores(cameras, images).sum().backward()
            adam.step()
            cameras.data[:, 6:].clamp_(-0.5, 0.5)
        cameras = cameras.detach()
    cameras = cameras[scores(cameras, images).argsort(descending=True)]
    poses: list[Pose] = []
    for camera, axes in zip(cameras.numpy(), _turns(cameras).numpy(), strict=True):
        turn, (x, y), (scale, focal) = (
            Rotation.from_matrix(axes.T),
            camera[3:5],
            np.exp(camera[5:7]),
        )
        if all((turn.inv() * other.turn).magnitude() > _DISTINCT_RAD for other in poses):
            position = middle + turn.apply(np.array([-x, y, focal]) / scale)
            pose = Pose.guess(position, turn, np.degrees(2 * np.arctan(0.5 / focal)))
            poses.append(pose.moved(np.eye(OWN)[DELAY] * camera[7] * _DELAY_UNIT_S))
    return poses[:count]


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights.ravel().astype(float) / weights.astype(float).sum()
