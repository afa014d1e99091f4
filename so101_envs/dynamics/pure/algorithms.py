"""Featherstone's algorithms, in each link's own frame, a level of the tree at a time."""

import torch
from torch import Tensor
from torch.linalg import cross

from so101_envs.dynamics.pure.kinematics import KinematicsCache
from so101_envs.dynamics.pure.links import Links
from so101_envs.dynamics.pure.spatial import (
    apply,
    apply_transposed,
    blocks,
    compose,
    congruent,
    cross_force,
    cross_motion,
    outer,
    skew,
    solve,
)


def jacobian(cache: KinematicsCache, node: int) -> Tensor:
    """Each column straight from its joint's axis and origin."""
    links, (bases, joints) = cache.links, cache.tier("world")
    link, point = links.node_links[node], cache.pose(node)[:, :3, 3]
    poses = joints.index_select(0, links.path_joints[link])
    axes = links.axes.index_select(0, links.path_joints[link])
    turning, sliding = (apply(poses[..., :3, :3], part) for part in axes.split(3, -1))
    columns = torch.cat([sliding + cross(turning, point - poses[..., :3, 3]), turning], -1)
    if links.paths[link][0] > 0:
        base = bases[links.paths[link][0]]
        turning = base[:, :3, :3].permute(2, 0, 1)
        turns = torch.cat([cross(turning, (point - base[:, :3, 3])[None]), turning], -1)
        columns = torch.cat([links.unit[:3, None].expand_as(turns), turns, columns])
    result = columns.new_zeros(len(point), 6, links.nv)
    return result.index_add(2, links.path_dofs[link], columns.permute(1, 2, 0))


def _body_first(parameter: Tensor, unbatched: int) -> Tensor:
    return parameter.unsqueeze(1) if parameter.ndim == unbatched else parameter.transpose(0, 1)


def _centres(links: Links, com: Tensor) -> Tensor:
    """The bodies' centres of mass, in their links' frames."""
    offsets = links.body_offsets
    return apply(offsets[..., :3, :3], _body_first(com, 2)) + offsets[..., :3, 3]


def _inertias(links: Links, mass: Tensor, com: Tensor, inertia: Tensor) -> Tensor:
    """(links, 1 or batch, 6, 6)."""
    mass, lever = _body_first(mass, 1)[..., None, None], skew(_centres(links, com))
    own = congruent(links.body_offsets[..., :3, :3].mT, _body_first((inertia + inertia.mT) / 2, 3))
    moment = mass * lever
    parts = own - compose(moment, lever), moment, -moment, mass * links.unit[:3, :3]
    bodies = blocks(*torch.broadcast_tensors(*parts))
    return bodies.new_zeros(links.count, *bodies.shape[1:]).index_add(0, links.body_links, bodies)


def _split(links: Links, values: Tensor) -> tuple[Tensor, Tensor]:
    """From (batch, nv) to (bases, batch, 6), zero for the world, and (joints, batch, 1)."""
    free = [values[:, columns] for columns in links.free_dofs]
    bases = torch.stack([values.new_zeros(len(values), 6), *free])
    return bases, values.T.index_select(0, links.joint_dofs).unsqueeze(-1)


def _join(links: Links, bases: Tensor, joints: Tensor) -> Tensor:
    """The reverse of `_split`."""
    values = torch.cat([bases[1:].mT.flatten(0, 1), joints.squeeze(-1)])
    return values.T.index_select(1, links.dof_order)


def _propagate(links: Links, adjoints: Tensor, bases: Tensor, added: Tensor) -> Tensor:
    """Every link's motion: its parent's, and what its own joint adds."""
    motions = [bases]
    for level, (adjoint, own) in enumerate(
        zip(links.by_level(adjoints), links.by_level(added), strict=True)
    ):
        motions.append(apply(adjoint, links.down(level, motions[-1])) + own)
    return torch.cat(motions)


def _bias(
    cache: KinematicsCache,
    inertias: Tensor,
    com: Tensor,
    gravity: Tensor,
    qd: Tensor,
    external: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """With no joint accelerating: what each base and joint adds to its link's acceleration, and
    the force on each link that its velocity and `external` call for."""
    links, (subspaces, adjoints) = cache.links, cache.tier("adjoint")
    base_rates, rates = _split(links, qd)
    base_motion, joint_motion = apply(subspaces, base_rates), links.axes * rates
    velocity = _propagate(links, adjoints, base_motion, joint_motion)
    # The world accelerates upwards, in place of gravity.
    lift = apply(subspaces[..., 3:, :3], -gravity) - cross(*base_motion.split(3, -1))
    force = cross_force(velocity, apply(inertias, velocity))
    if external is not None:
        turns = torch.cat(cache.tier("world"))[..., :3, :3].index_select(0, links.body_links)
        push, twist = (
            apply_transposed(turns, part) for part in external.transpose(0, 1).split(3, -1)
        )
        wrenches = torch.cat([twist + cross(_centres(links, com), push), push], -1)
        force = force.index_add(0, links.body_links, -wrenches)
    at_bases = torch.cat([torch.zeros_like(lift), lift], -1)
    return at_bases, cross_motion(velocity[links.bases :], joint_motion), force


def rnea(
    cache: KinematicsCache,
    mass: Tensor,
    com: Tensor,
    inertia: Tensor,
    armature: Tensor,
    gravity: Tensor,
    qd: Tensor,
    qdd: Tensor,
    external: Tensor | None = None,
) -> Tensor:
    links, (subspaces, adjoints) = cache.links, cache.tier("adjoint")
    inertias = _inertias(links, mass, com, inertia)
    at_bases, at_joints, bias = _bias(cache, inertias, com, gravity, qd, external)
    base_rates, rates = _split(links, qdd)
    at_bases, at_joints = at_bases + apply(subspaces, base_rates), at_joints + links.axes * rates
    acceleration = _propagate(links, adjoints, at_bases, at_joints)
    forces, levels = (
        list((apply(inertias, acceleration) + bias).split(links.sizes)),
        links.by_level(adjoints),
    )
    for level in reversed(range(len(levels))):
        forces[level] = links.up(
            level, forces[level], apply_transposed(levels[level], forces[level + 1])
        )
    joints = (torch.cat(forces)[links.bases :] * links.axes).sum(-1, keepdim=True)
    return _join(links, apply_transposed(subspaces, forces[0]), joints) + armature * qdd


def crba(
    cache: KinematicsCache, mass: Tensor, com: Tensor, inertia: Tensor, armature: Tensor
) -> Tensor:
    links, (subspaces, adjoints) = cache.links, cache.tier("adjoint")
    batch, levels = len(cache.q), links.by_level(adjoints)
    composites = list(
        _inertias(links, mass, com, inertia).expand(-1, batch, 6, 6).split(links.sizes)
    )
    for level in reversed(range(len(levels))):
        composites[level] = links.up(
            level, composites[level], congruent(levels[level], composites[level + 1])
        )

    # The force for each joint's unit acceleration climbs towards its base, all joints together.
    climbing, at_bases = apply(torch.cat(composites)[links.bases :], links.axes), []
    entries = [adjoints.new_zeros(1, batch)]
    for level, reached in enumerate(links.climbs):
        entries.append((climbing * links.axes.index_select(0, reached)).sum(-1))
        climbing = apply_transposed(adjoints.index_select(0, reached), climbing)
        at_bases.append(climbing[: links.sizes[level + 1]])
        climbing = climbing[links.sizes[level + 1] :]
    if links.bases > 1:
        own = subspaces.index_select(0, links.joint_bases)
        entries.append(apply_transposed(own, torch.cat([*at_bases, climbing])).mT.flatten(0, 1))
        entries.append(congruent(subspaces[1:], composites[0][1:]).flatten(2).mT.flatten(0, 1))
    matrix = torch.cat(entries).T.index_select(1, links.mass_entries)
    return matrix.unflatten(1, (links.nv, links.nv)) + torch.diag_embed(armature)


def aba(
    cache: KinematicsCache,
    mass: Tensor,
    com: Tensor,
    inertia: Tensor,
    armature: Tensor,
    gravity: Tensor,
    qd: Tensor,
    tau: Tensor,
    external: Tensor | None = None,
) -> Tensor:
    links, (subspaces, adjoints) = cache.links, cache.tier("adjoint")
    own = _inertias(links, mass, com, inertia)
    at_bases, at_joints, bias = _bias(cache, own, com, gravity, qd, external)
    # What is left to find is how the joints' own accelerations add to these.
    bias = bias + apply(own, _propagate(links, adjoints, at_bases, at_joints))
    inertias, forces = (
        list(own.expand(-1, len(qd), 6, 6).split(links.sizes)),
        list(bias.split(links.sizes)),
    )
    (base_tau, joint_tau), (base_rotor, rotor) = (
        _split(links, tau),
        _split(links, armature.expand_as(tau)),
    )
    levels = list(
        zip(*[links.by_level(x) for x in (adjoints, links.axes, joint_tau, rotor)], strict=True)
    )

    gains: list[tuple[Tensor, Tensor]] = []
    for level in reversed(range(len(levels))):
        adjoint, axis, drive, extra = levels[level]
        felt = apply(inertias[level + 1], axis)
        resistance = (felt * axis).sum(-1, keepdim=True) + extra
        alone = (drive - (forces[level + 1] * axis).sum(-1, keepdim=True)) / resistance
        gain = felt / resistance
        gains.insert(0, (gain, alone))
        passed = congruent(adjoint, inertias[level + 1] - outer(felt, gain))
        inertias[level] = links.up(level, inertias[level], passed)
        pushed = apply_transposed(adjoint, torch.addcmul(forces[level + 1], felt, alone))
        forces[level] = links.up(level, forces[level], pushed)

    base_qdd = torch.zeros_like(base_tau)
    if links.bases > 1:
        matrix = congruent(subspaces, inertias[0]) + torch.diag_embed(base_rotor)
        free = solve(matrix[1:], (base_tau - apply_transposed(subspaces, forces[0]))[1:])
        base_qdd = torch.cat([base_qdd[:1], free])
    acceleration, found = apply(subspaces, base_qdd), [joint_tau[:0]]
    for level, (gain, alone) in enumerate(gains):
        acceleration = apply(levels[level][0], links.down(level, acceleration))
        found.append(alone - (gain * acceleration).sum(-1, keepdim=True))
        acceleration = torch.addcmul(acceleration, levels[level][1], found[-1])
    return _join(links, base_qdd, torch.cat(found))
