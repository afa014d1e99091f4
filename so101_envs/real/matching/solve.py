"""Gauss-Newton steps on all the cameras at once, with the joints' zeros and the table's height."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from so101_envs.real.matching.view import (
    ASPECT,
    CENTRE,
    DELAY,
    FOCAL,
    JITTER,
    K1,
    OWN,
    POSITION,
    SHARED,
    TABLE,
    TURN,
    USUAL_DELAY_S,
    Pose,
    View,
)

# Standard deviations, before anything is seen.
OFFSETS_RAD = np.radians([2, 2, 2, 2, 30, 3])  # the roll's zero is wherever the wrist was held
TABLE_M = 0.02
_JITTER = np.array([*np.radians([0.25] * 5), np.radians(1.0), 0.012])
_NUDGE = 1e-5


@dataclass(frozen=True)
class Evidence:
    """What n features of a camera's frames say about where they should be.

    Attributes:
        places: Gives their (n, 2) places, for a pose, the table's height, and the joints in each
            frame. It takes the joints once for each of `frames`.
        frames: Each is the (n,) frames on which the features depend.
        weights: (n, 2, 2) the inverse of each place's covariance.
        pulls: (n, 2) the weights times how far each should move.
    """

    places: Callable[[Pose, float, Sequence[np.ndarray]], np.ndarray]
    frames: Sequence[np.ndarray]
    weights: np.ndarray
    pulls: np.ndarray


def prior_of(view: View) -> tuple[np.ndarray, np.ndarray]:
    """Give the mean and the standard deviation of a camera's numbers, before anything is seen."""
    mean, spread = view.pose.numbers.copy(), np.empty(OWN)
    spread[POSITION], spread[TURN] = 0.1, 0.2  # from where it is now, which only steadies the steps
    if view.body:
        mean[POSITION], spread[POSITION] = (0.0, 0.0, -0.04), 0.04
    mean[FOCAL], spread[FOCAL], mean[DELAY], spread[DELAY] = -0.1, 0.25, USUAL_DELAY_S, 0.06
    mean[K1], spread[K1], mean[CENTRE], spread[CENTRE] = -0.04, 0.12, 0.0, 0.02
    is_usual_shape = np.isclose(view.extent[0], [4 / 3, 16 / 9, 3 / 4, 9 / 16], rtol=0.02).any()
    mean[ASPECT], spread[ASPECT] = 0.0, 0.002 if is_usual_shape else 0.2  # it may be squashed
    return mean, spread


def _jacobian(view: View, shared: np.ndarray, evidence: Evidence) -> sparse.csr_array:
    """Differentiate the places by the shared numbers, the camera's, and each frame's."""
    joints, speeds = [view.joints(shared)] * len(evidence.frames), view.speeds(shared)
    here = evidence.places(view.pose, shared[TABLE], joints).ravel()

    def slope(pose: Pose, table_m: float, joints: Sequence[np.ndarray]) -> np.ndarray:
        return (evidence.places(pose, table_m, joints).ravel() - here) / _NUDGE

    dense = np.zeros((len(here), SHARED + OWN))
    dense[:, TABLE] = slope(view.pose, shared[TABLE] + _NUDGE, joints)
    for index, nudge in enumerate(_NUDGE * np.eye(OWN)[:DELAY]):
        dense[:, SHARED + index] = slope(view.pose.moved(nudge), shared[TABLE], joints)
    by_frame = sparse.csr_array((len(here), view.jitter.size))
    for role, frames in enumerate(np.repeat(evidence.frames, 2, axis=1)):
        block = np.empty((len(here), JITTER))
        for joint, nudge in enumerate(_NUDGE * np.eye(6)):
            nudged = [each + nudge * (at == role) for at, each in enumerate(joints)]
            block[:, joint] = slope(view.pose, shared[TABLE], nudged)
        block[:, -1] = -np.sum(block[:, :-1] * speeds[frames], axis=1)
        dense[:, :TABLE] -= block[:, :-1]
        dense[:, SHARED + DELAY] += block[:, -1]
        columns = (JITTER * frames[:, None] + np.arange(JITTER)).ravel()
        starts = JITTER * np.arange(len(here) + 1)
        by_frame += sparse.csr_array((block.ravel(), columns, starts), by_frame.shape)
    return sparse.hstack([sparse.csr_array(dense), by_frame], format="csr")


@dataclass
class Solution:
    """The numbers that the cameras share, and the covariance of those and of each camera's own."""

    shared: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(SHARED))
    covariances: list[np.ndarray] = dataclasses.field(default_factory=list)

    @property
    def spread(self) -> np.ndarray:
        """The shared numbers' standard deviations."""
        if not self.covariances:
            return np.r_[OFFSETS_RAD, TABLE_M]
        return np.sqrt(np.diag(self.covariances[0])[:SHARED])

    def step(self, views: Sequence[View], evidence: Sequence[Sequence[Evidence]]) -> None:
        """Move these numbers and the views' to where the evidence and the priors balance."""
        errors, spreads = [-self.shared], [np.r_[OFFSETS_RAD, TABLE_M]]
        for view in views:
            mean, spread = prior_of(view)
            errors += [mean - view.pose.numbers, -view.jitter.ravel()]
            spreads += [spread, np.tile(_JITTER, len(view.jitter))]
        weights = np.concatenate(spreads) ** -2.0
        hessian, pull = np.diag(weights), weights * np.concatenate(errors)
        ends = SHARED + np.cumsum([0, *(OWN + view.jitter.size for view in views)])
        columns = [np.r_[:SHARED, first:last] for first, last in itertools.pairwise(ends)]
        for view, own, found in zip(views, columns, evidence, strict=True):
            for each in (each for each in found if len(each.pulls)):
                jacobian, rows = _jacobian(view, self.shared, each), np.arange(len(each.pulls) + 1)
                weighted = sparse.bsr_array((each.weights, rows[:-1], rows)).tocsr() @ jacobian
                hessian[np.ix_(own, own)] += (jacobian.T @ weighted).toarray()
                pull[own] += jacobian.T @ each.pulls.ravel()
        covariance = np.linalg.inv(hessian)
        change = covariance @ pull
        self.shared = self.shared + change[:SHARED]
        self.covariances = [covariance[np.ix_(*[own[: SHARED + OWN]] * 2)] for own in columns]
        for view, own in zip(views, columns, strict=True):
            view.pose = view.pose.moved(change[own[SHARED:][:OWN]])
            view.jitter = view.jitter + change[own[SHARED + OWN :]].reshape(-1, JITTER)
