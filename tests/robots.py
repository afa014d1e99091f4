"""Random robots and states, and MuJoCo's answers for them."""

import mujoco
import numpy as np
import torch

from so101_envs import dynamics

TOLERANCES = {"pose": 1e-12, "jacobian": 1e-12, "rnea": 1e-11, "crba": 1e-11, "aba": 1e-9}


def random_tree(seed, bodies=None):
    """Branching, with several roots, and bodies that have no joint or two, off their origins."""
    random, spec = np.random.default_rng(seed), mujoco.MjSpec()
    spec.compiler.degree, spec.option.gravity = False, random.normal(0, 6, 3)
    made = [spec.worldbody]
    for index in range(bodies or random.integers(1, 14)):
        parent = made[-1] if random.random() < 0.5 else made[random.integers(len(made))]
        body = parent.add_body(
            name=f"b{index}", pos=random.normal(0, 0.2, 3), quat=random.normal(size=4)
        )
        body.mass, body.inertia = random.uniform(0.2, 2), random.uniform(0.02, 0.03, 3)
        body.ipos, body.iquat = random.normal(0, 0.1, 3), random.normal(size=4)
        body.explicitinertial = True
        body.add_site(name=f"s{index}", pos=random.normal(0, 0.1, 3), quat=random.normal(size=4))
        made.append(body)
        if parent is made[0] and (seed + index) % 2:
            body.add_joint(type=mujoco.mjtJoint.mjJNT_FREE, armature=random.uniform(0, 0.1))
            continue
        for _ in range(random.choice([0, 1, 1, 1, 2]) if index else 1):
            body.add_joint(
                type=mujoco.mjtJoint.mjJNT_SLIDE
                if random.random() < 0.3
                else mujoco.mjtJoint.mjJNT_HINGE,
                axis=random.normal(size=3),
                pos=random.normal(0, 0.1, 3) * random.integers(2),
                ref=random.normal() * random.integers(2),
                armature=random.uniform(0.001, 0.1),
            )
    return spec.compile()


def random_state(model, batch=3, seed=0):
    """q, with quaternions of any length; qd; qdd or tau; and external forces."""
    random = np.random.default_rng(seed)
    shapes = ((model.nq,), (model.nv,), (model.nv,), (len(model.body_names), 6))
    return [torch.tensor(random.normal(size=(batch, *shape))).to(model.q0) for shape in shapes]


def everything(model, state, frames, **options):
    q, qd, given, external = state
    return {
        "pose": torch.stack(
            [dynamics.forward_kinematics(model, q, f, **options) for f in frames], 1
        ),
        "jacobian": torch.stack([dynamics.jacobian(model, q, f, **options) for f in frames], 1),
        "rnea": dynamics.rnea(model, q, qd, given, external, **options),
        "crba": dynamics.crba(model, q, **options),
        "aba": dynamics.aba(model, q, qd, given, external, **options),
    }


def by_mujoco(model, state, frames):
    data, rows = mujoco.MjData(model), []
    bodies = [model.body(index).name for index in range(model.nbody)]
    for q, qd, given, external in zip(
        *(part.cpu().double().numpy() for part in state), strict=True
    ):
        data.qpos, data.qvel = q, qd
        mujoco.mj_fwdKinematics(model, data)
        mujoco.mj_makeM(model, data)
        mujoco.mj_comVel(model, data)
        matrix, bias = np.zeros((model.nv, model.nv)), np.zeros(model.nv)
        mujoco.mj_fullM(model, data, matrix)
        mujoco.mj_rne(model, data, 0, bias)
        for body, wrench in enumerate(external):
            mujoco.mj_applyFT(model, data, -wrench[:3], -wrench[3:], data.xipos[body], body, bias)
        poses, jacobians = (
            np.tile(np.eye(4), (len(frames), 1, 1)),
            np.zeros((len(frames), 6, model.nv)),
        )
        for name, pose, jacobian in zip(frames, poses, jacobians, strict=True):
            frame = data.body(name) if name in bodies else data.site(name)
            pose[:3, :3], pose[:3, 3] = frame.xmat.reshape(3, 3), frame.xpos
            differentiate = mujoco.mj_jacBody if name in bodies else mujoco.mj_jacSite
            differentiate(model, data, jacobian[:3], jacobian[3:], frame.id)
        rows.append(
            (poses, jacobians, matrix @ given + bias, matrix, np.linalg.solve(matrix, given - bias))
        )
    return dict(zip(TOLERANCES, map(np.array, zip(*rows, strict=True)), strict=True))


def assert_close(found, expected, tolerances=TOLERANCES):
    """Relative to each result's size."""
    for name, tolerance in tolerances.items():
        ours, theirs = (torch.as_tensor(each[name]).cpu().double() for each in (found, expected))
        assert ours.shape == theirs.shape
        assert (ours - theirs).abs().max() <= tolerance * theirs.abs().max(), name
