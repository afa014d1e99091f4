"""Spatial vectors, angular then linear, all in the world's axes and about one origin."""

from typing import Any

import warp as wp

from . import Real

Vec3: Any = wp.types.vector(3, Real)
Mat33: Any = wp.types.matrix((3, 3), Real)
Quat: Any = wp.types.quaternion(Real)
Pose: Any = wp.types.transformation(Real)
Spatial: Any = wp.types.vector(6, Real)
Mat66: Any = wp.types.matrix((6, 6), Real)


@wp.struct
class Inertia:
    mass: Real
    moment: Vec3  # mass times the centre of mass
    rotational: Mat33  # about the origin


@wp.func
def join(angular: Vec3, linear: Vec3) -> Spatial:
    return Spatial(angular[0], angular[1], angular[2], linear[0], linear[1], linear[2])


@wp.func
def top(vector: Spatial) -> Vec3:
    return Vec3(vector[0], vector[1], vector[2])


@wp.func
def bottom(vector: Spatial) -> Vec3:
    return Vec3(vector[3], vector[4], vector[5])


@wp.func
def cross_motion(motion: Spatial, other: Spatial) -> Spatial:
    linear = wp.cross(top(motion), bottom(other)) + wp.cross(bottom(motion), top(other))
    return join(wp.cross(top(motion), top(other)), linear)


@wp.func
def cross_force(motion: Spatial, force: Spatial) -> Spatial:
    angular = wp.cross(top(motion), top(force)) + wp.cross(bottom(motion), bottom(force))
    return join(angular, wp.cross(top(motion), bottom(force)))


@wp.func
def momentum(inertia: Inertia, motion: Spatial) -> Spatial:
    angular = inertia.rotational @ top(motion) + wp.cross(inertia.moment, bottom(motion))
    return join(angular, inertia.mass * bottom(motion) - wp.cross(inertia.moment, top(motion)))


@wp.func
def combined(first: Inertia, second: Inertia) -> Inertia:
    rotational = first.rotational + second.rotational
    return Inertia(first.mass + second.mass, first.moment + second.moment, rotational)


@wp.func
def as_matrix(inertia: Inertia) -> Mat66:
    matrix, lever = Mat66(), wp.skew(inertia.moment)
    for i in range(3):
        matrix[3 + i, 3 + i] = inertia.mass
        for j in range(3):
            matrix[i, j] = inertia.rotational[i, j]
            matrix[i, 3 + j] = lever[i, j]
            matrix[3 + j, i] = lever[i, j]
    return matrix


@wp.func
def quarter(matrix: Mat66, row: int, column: int) -> Mat33:
    part = Mat33()
    for i in range(3):
        for j in range(3):
            part[i, j] = matrix[row + i, column + j]
    return part


@wp.func
def axial(matrix: Mat33) -> Vec3:
    """The cross product of a and b, for their outer product; and linear in the matrix."""
    return Vec3(
        matrix[1, 2] - matrix[2, 1], matrix[2, 0] - matrix[0, 2], matrix[0, 1] - matrix[1, 0]
    )
