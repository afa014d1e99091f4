import copy
import pickle

import mujoco
import pytest
import torch

from helpers import scene_of
from robots import everything, random_state, random_tree
from so101_envs import dynamics
from so101_envs.robots.sources import ASSETS

INERTIAL = '<inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1"/></inertial>'
URDF = f"""<?xml version="1.0"?>
<robot name="r"><link name="a"/><link name="b">{INERTIAL}</link>
<joint name="j" type="continuous"><parent link="a"/><child link="b"/></joint></robot>"""
MJCF = """<mujoco><worldbody><body name="a"><joint name="j"/><geom size=".1"/></body>
<body name="b"><joint name="k"/><geom size=".1"/></body></worldbody></mujoco>"""
LOOP = '<joint name="k" type="fixed"><parent link="a"/><child link="b"/></joint></robot>'
TENDON = (
    '<tendon><fixed name="t" armature="1"><joint joint="j" coef="1"/></fixed></tendon></mujoco>'
)


def test_an_arm_out_of_a_scene_and_afloat():
    scene = scene_of(servo="ideal")  # as the file has it
    arm = dynamics.load(scene.model, root="base")
    assert arm.joint_names == scene.robot.servos and "red_cube" not in arm.frame_names
    q = random_state(dynamics.load(scene.model))[0]
    whole = dynamics.crba(dynamics.load(scene.model), q)
    torch.testing.assert_close(dynamics.crba(arm, q[:, :6]), whole[:, :6, :6])
    afloat = dynamics.load(ASSETS / "so101.xml", floating_base=True)
    matrix = dynamics.crba(afloat, torch.cat([q[:, 6:13], q[:, :6]], 1))
    torch.testing.assert_close(matrix[:, 6:, 6:], whole[:, :6, :6])
    torch.testing.assert_close(matrix[:, 0, 0], arm.mass.sum().expand(3))
    with pytest.raises(ValueError, match="choose a root from: base, red_cube"):
        dynamics.load(scene.model, floating_base=True)


def test_a_urdf_as_people_save_it_and_with_a_floating_joint(tmp_path):
    for content in (
        URDF.replace("\n", "\r\n").encode("utf-8-sig"),
        f"\n{URDF}".encode(),
        URDF.encode("utf-16"),
        URDF.replace("</robot>", "<gazebo><sensor:camera/></gazebo></robot>").encode(),
    ):
        (tmp_path / "r.xml").write_bytes(content)
        assert dynamics.load(tmp_path / "r.xml").joint_names == ("j",)
    (tmp_path / "r.xml").write_text(URDF.replace("continuous", "floating"))
    for floating in (False, True):
        model = dynamics.load(tmp_path / "r.xml", floating)
        assert dynamics.aba(model, model.q0[None], *torch.zeros(2, 1, 6).double())[0, 2] == -9.81


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (URDF.replace("continuous", "planar"), "the planar joint 'j'"),
        (URDF.replace("</robot>", LOOP), "joint 'k' closes a loop"),
        (URDF.replace('child link="b"', 'child link="c"'), "link 'c', which does not exist"),
        (URDF.replace("</robot>", '<link name="c"/></robot>'), "one root link, and has 2"),
        (URDF.replace('value="1"', 'value="${m}"'), "link 'b': the value .* not '..m.'"),
        (URDF.replace("</joint>", '<axis xyz="0 0 0"/></joint>'), "axis of zero length"),
        (URDF.replace("continuous", "fixed"), "no joint that moves"),
        (URDF[:-3], "not well-formed"),
        ("<sdf/>", "it is a <sdf>"),
        (MJCF.replace('name="j"', 'name="j" type="ball"'), "the ball joint 'j'"),
        (
            MJCF.replace(
                "</mujoco>", '<equality><weld name="w" body1="a" body2="b"/></equality></mujoco>'
            ),
            "equality 'w'",
        ),
        (MJCF.replace("</mujoco>", TENDON), "armature of tendon 't'"),
    ],
)
def test_what_cannot_be_represented_is_refused_by_name(tmp_path, text, words):
    (tmp_path / "robot.xml").write_text(text)
    with pytest.raises(ValueError, match=f"robot.xml: .*{words}"):
        dynamics.load(tmp_path / "robot.xml")


def test_a_mimic_joint_moves_by_itself_as_in_pinocchio(tmp_path):
    pinocchio = pytest.importorskip("pinocchio")
    finger = f"""<link name="c">{INERTIAL}</link><joint name="k" type="prismatic">
    <parent link="b"/><child link="c"/><axis xyz="0 1 0"/><mimic joint="j" multiplier="2"/>
    <limit lower="0" upper="1" effort="1" velocity="1"/></joint></robot>"""
    text = URDF.replace("</robot>", finger).replace('izz="1"', 'izz="1" ixy="0" ixz="0" iyz="0"')
    (tmp_path / "r.urdf").write_text(text)
    theirs, q = pinocchio.buildModelFromXML(text), torch.tensor([[0.0, 0.3]], dtype=torch.float64)
    expected = pinocchio.crba(
        theirs, theirs.createData(), torch.tensor([1, 0, 0.3]).double().numpy()
    )
    found = dynamics.crba(dynamics.load(tmp_path / "r.urdf"), q)[0]
    torch.testing.assert_close(found, torch.tensor(expected))


def test_a_site_may_share_a_bodys_name_and_another_tree_may_be_anything():
    text = MJCF.replace('<joint name="k"/>', '<joint name="k"/><site name="b" pos="0 0 .5"/>')
    model = dynamics.load(
        mujoco.MjModel.from_xml_string(text.replace("</mujoco>", TENDON)), root="b"
    )
    heights = [
        dynamics.forward_kinematics(model, model.q0[None], f)[0, 2, 3] for f in ("b", "site:b")
    ]
    assert heights == [0, 0.5]


def test_wrong_arguments_are_named(path):
    model = dynamics.load(mujoco.MjModel.from_xml_string(MJCF))
    q, qd, qdd, external = random_state(model)
    other = dynamics.KinematicsCache(model.to(torch.float32), q.float())
    for words, call in {
        r"q must have shape \(batch, 2\), not \(2,\)": lambda: dynamics.crba(model, q[0], **path),
        "model = model.to": lambda: dynamics.crba(model, q.float(), **path),
        "q must be a torch tensor": lambda: dynamics.crba(model, q.numpy(), **path),
        r"tau must have shape \(3, 2\)": lambda: dynamics.aba(model, q, qd, qdd[:2], **path),
        "external must have": lambda: dynamics.rnea(model, q, qd, qdd, external[:, 1:], **path),
        "unknown frame 'c'": lambda: dynamics.jacobian(model, q, "c", **path),
        "did you mean 'warp'": lambda: dynamics.crba(model, q, backend="wrap"),
        "did you mean 'mass'": lambda: model.replace(masses=model.mass),
        r"com must have shape \(3, 3\)": lambda: model.replace(com=model.com[1:]),
        "batch axis of 3": lambda: dynamics.crba(model.replace(mass=model.com[1:]), q, **path),
        "another model": lambda: dynamics.crba(model, other, **path),
        "float32 or": lambda: model.to(torch.float16),
        "No such file": lambda: dynamics.load("absent.urdf"),
    }.items():
        with pytest.raises(ValueError, match=words):
            call()


def test_copies_strided_inputs_and_empty_batches(path):
    model = dynamics.load(random_tree(1, 5))
    state = random_state(model, 6)
    expected = everything(model, state, ["s4"], **path)
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        for rows in (slice(None, None, 2), slice(0)):
            found = everything(other, [x[rows] for x in state], ["s4"], **path)
            torch.testing.assert_close(found, {name: x[rows] for name, x in expected.items()})
