"""Both paths, against MuJoCo and Pinocchio."""

import mujoco
import numpy as np
import pytest
import torch

from helpers import scene_of
from robots import TOLERANCES, assert_close, by_mujoco, everything, random_state, random_tree
from so101_envs import dynamics

MJCFS = [
    "robotstudio_so101/so101.xml",
    "rebot/rebot_devarm.xml",
    "g1/g1.xml",
    "g1/scene_flat.xml",
]
URDFS = ["so101", "xarm7", "go2", "g1_23dof", "spined_dog"]


def check(mj_model, device, path, source=None):
    model = dynamics.load(source or mj_model).to(device)
    state, frames = random_state(model), model.frame_names
    assert (model.nq, model.nv) == (mj_model.nq, mj_model.nv)
    np.testing.assert_allclose(model.q0.cpu().abs(), np.abs(mj_model.qpos0), atol=1e-12)
    assert_close(everything(model, state, frames, **path), by_mujoco(mj_model, state, frames))


@pytest.mark.parametrize("name", MJCFS)
def test_upstream_mjcfs_match_mujoco(upstream, name, device, path):
    check(mujoco.MjModel.from_xml_path(str(upstream(name))), device, path, upstream(name))


@pytest.mark.parametrize("robot", ["so101", "rebot"])
def test_our_scenes_match_mujoco(robot, device, path):
    check(scene_of(robot=robot).model, device, path)


def test_random_trees_match_mujoco(device, path):
    for seed in range(40):
        check(random_tree(seed), device, path)


def test_float32_stays_close_even_far_from_the_origin(upstream, device, path):
    model = dynamics.load(upstream("g1/g1.xml")).to(device)
    state = random_state(model, 64)
    state[0][:, :3] += 1000
    single = everything(model.to(torch.float32), [x.float() for x in state], ["torso_link"], **path)
    assert all(result.dtype == torch.float32 for result in single.values())
    tolerances = {"pose": 1e-6, "rnea": 1e-5, "crba": 1e-5, "aba": 1e-4, "jacobian": 1e-3}
    assert_close(single, everything(model, state, ["torso_link"], **path), tolerances)


def test_parameters_may_differ_across_the_batch(device, path):
    trees = [random_tree(5, 8) for _ in range(3)]
    random = np.random.default_rng(0)
    for tree in trees:
        for values in (
            tree.body_mass,
            tree.body_ipos,
            tree.body_inertia,
            tree.dof_armature,
            tree.opt.gravity,
        ):
            values *= random.uniform(0.5, 1.5, values.shape)
        mujoco.mj_setConst(tree, mujoco.MjData(tree))
    models = [dynamics.load(tree).to(device) for tree in trees]
    names = ("mass", "com", "inertia", "armature", "gravity")
    model = models[0].replace(**{n: torch.stack([getattr(m, n) for m in models]) for n in names})
    state = random_state(model)
    found = everything(model, state, ["s7"], **path)
    for row, tree in enumerate(trees):
        expected = by_mujoco(tree, [part[row, None] for part in state], ["s7"])
        assert_close({name: result[row, None] for name, result in found.items()}, expected)


def test_an_actuators_armature_counts():
    tree = mujoco.MjModel.from_xml_string("""<mujoco><worldbody><body name="b"><joint name="j"/>
        <geom size=".1"/></body></worldbody>
        <actuator><motor joint="j" gear="3" armature=".5"/></actuator></mujoco>""")
    assert dynamics.load(tree).armature.item() == pytest.approx(4.5)
    check(tree, "cpu", {})


def by_pinocchio(file, model, state, frames, floating):
    """Its free joint has (x, y, z, w), and a linear velocity in the base's own axes."""
    import pinocchio as pin

    theirs = pin.buildModelFromUrdf(str(file), *([pin.JointModelFreeFlyer()] if floating else []))
    data, rows, base = theirs.createData(), [], 6 * floating
    joints = [theirs.joints[theirs.getJointId(name)] for name in model.joint_names[floating:]]
    for q, qd, given, _ in zip(*(part.cpu().numpy() for part in state), strict=True):
        position, convert, drift = (
            pin.neutral(theirs),
            np.zeros((theirs.nv, model.nv)),
            np.zeros(theirs.nv),
        )
        for index, joint in enumerate(joints):
            angle = q[base + floating + index]
            position[joint.idx_q :][: joint.nq] = (
                angle if joint.nq == 1 else (np.cos(angle), np.sin(angle))
            )
            convert[joint.idx_v, base + index] = 1
        if floating:
            position[:7] = *q[:3], *np.roll(q[3:7], -1) / np.linalg.norm(q[3:7])
            convert[:3, :3], convert[3:6, 3:6] = pin.Quaternion(position[3:7]).matrix().T, np.eye(3)
            drift[:3] = -np.cross(qd[3:6], convert[:3, :3] @ qd[:3])
        pin.framesForwardKinematics(theirs, data, position)
        ids = [theirs.getFrameId(name, pin.FrameType.BODY) for name in frames]
        poses = [data.oMf[frame].homogeneous for frame in ids]
        jacobians = [
            pin.computeFrameJacobian(theirs, data, position, frame, pin.LOCAL_WORLD_ALIGNED)
            @ convert
            for frame in ids
        ]
        tau = convert.T @ pin.rnea(theirs, data, position, convert @ qd, convert @ given + drift)
        matrix = convert.T @ pin.crba(theirs, data, position) @ convert
        qdd = convert.T @ (pin.aba(theirs, data, position, convert @ qd, convert @ given) - drift)
        rows.append((poses, jacobians, tau, matrix, qdd))
    return dict(zip(TOLERANCES, map(np.array, zip(*rows, strict=True)), strict=True))


def check_urdf(file, floating, path):
    model = dynamics.load(file, floating)
    state, frames = random_state(model), model.body_names[1:]
    found = everything(model, [*state[:3], None], frames, **path)
    assert_close(found, by_pinocchio(file, model, state, frames, floating))


@pytest.mark.parametrize("floating", [False, True])
@pytest.mark.parametrize("name", URDFS)
def test_upstream_urdfs_match_pinocchio(upstream, name, floating, path):
    check_urdf(upstream(f"urdf/{name}.urdf"), floating, path)


def random_urdf(seed):
    random, parts = np.random.default_rng(seed), []

    def origin():
        xyz, rpy = (" ".join(map(str, random.normal(0, size, 3))) for size in (0.2, 2))
        return f'<origin xyz="{xyz}" rpy="{rpy}"/>'

    for link in range(9):
        mass = random.uniform(0.1, 2)
        parts.append(f"""<link name="l{link}"><inertial>{origin()}<mass value="{mass}"/>
            <inertia ixx=".02" iyy=".03" izz=".025" ixy=".002" ixz="-.001" iyz=".003"/></inertial>
            <visual><geometry><mesh filename="package://absent.stl"/></geometry></visual></link>""")
        if link:
            kind = ("revolute", "continuous", "prismatic", "fixed")[(seed + link) % 4]
            parts.append(f"""<joint name="j{link}" type="{kind}">{origin()}<child link="l{link}"/>
                <parent link="l{random.integers(link)}"/><limit effort="1" velocity="1" upper="1"/>
                <axis xyz="{" ".join(map(str, random.normal(size=3)))}"/></joint>""")
    return f'<robot name="r">{"".join(random.permutation(parts))}</robot>'


@pytest.mark.parametrize("seed", range(6))
def test_random_urdfs_match_pinocchio_and_have_mujocos_order(tmp_path, seed, path):
    (tmp_path / "r.urdf").write_text(random_urdf(seed))
    check_urdf(tmp_path / "r.urdf", seed % 2 == 1, path)
    tree = mujoco.MjModel.from_xml_path(str(tmp_path / "r.urdf"))
    names = tuple(tree.joint(index).name for index in range(tree.njnt))
    assert dynamics.load(tmp_path / "r.urdf").joint_names == names
