"""The built-in arms against the files that their figures came from."""

import mujoco
import numpy as np
import pytest

from helpers import expert_states, make, posed, scene_of
from so101_envs.rendering.model_renderer import ModelRenderer
from so101_envs.robots.sources import ASSETS


def assert_same_dynamics(ours, theirs):
    random = np.random.default_rng(0)
    for _ in range(50):
        qpos = random.uniform(*ours.jnt_range.T)
        first, second = posed(ours, qpos), posed(theirs, qpos)
        for body in range(1, theirs.nbody):
            name = theirs.body(body).name
            np.testing.assert_allclose(first.body(name).xpos, second.body(name).xpos, atol=1e-5)
            np.testing.assert_allclose(first.body(name).xmat, second.body(name).xmat, atol=1e-4)
        matrices = np.zeros((2, ours.nv, ours.nv))
        for model, data, matrix in zip((ours, theirs), (first, second), matrices, strict=True):
            for column, unit in zip(matrix, np.eye(model.nv), strict=True):
                mujoco.mj_mulM(model, data, column, unit)
            matrix -= np.diag(model.dof_armature)  # which would hide the links' own inertia
        assert np.abs(matrices[0] - matrices[1]).max() < 1e-3 * np.abs(matrices[1]).max()
    for field in ("dof_damping", "dof_armature", "dof_frictionloss"):
        np.testing.assert_allclose(getattr(ours, field), getattr(theirs, field))


def test_so101_matches_menagerie(menagerie):
    ours, theirs = (mujoco.MjModel.from_xml_path(str(p)) for p in (ASSETS / "so101.xml", menagerie))
    assert_same_dynamics(ours, theirs)
    assert [ours.joint(j).name for j in range(6)] == [theirs.joint(j).name for j in range(6)]
    for field in ("jnt_range", "actuator_gainprm", "actuator_biasprm", "actuator_forcerange"):
        np.testing.assert_allclose(getattr(ours, field), getattr(theirs, field))


def test_rebot_matches_the_makers_file(makers_rebot):
    paths = (ASSETS / "rebot.xml", makers_rebot)
    ours, theirs = (mujoco.MjModel.from_xml_path(str(path)) for path in paths)
    assert_same_dynamics(ours, theirs)
    for field in ("jnt_range", "actuator_gainprm", "actuator_biasprm", "actuator_forcerange"):
        np.testing.assert_allclose(getattr(ours, field)[:6], getattr(theirs, field)[:6])


def test_builtin_has_the_silhouette_of_the_cad_meshes(menagerie):
    qpos = np.concatenate([state.qpos for state in expert_states(make(), 70)[::7]])
    masks = []
    for name in ("builtin", "cad"):
        model = scene_of(model=name).model
        renderer = ModelRenderer(
            model, len(qpos), {"front": (160, 160)}, ["segmentation"], device="cpu"
        )
        geom = renderer.render(qpos)["front_segmentation"].numpy()
        masks.append(
            (geom >= 0) & (model.body_rootid[model.geom_bodyid[geom]] == model.body("base").id)
        )
    overlap = (masks[0] & masks[1]).sum((1, 2, 3)) / (masks[0] | masks[1]).sum((1, 2, 3))
    assert overlap.min() > 0.85


def test_cad_has_the_physics_of_builtin(menagerie):
    first, second = (expert_states(make(model=name), 60)[-1] for name in ("builtin", "cad"))
    np.testing.assert_allclose(first.qpos, second.qpos, atol=1e-9)


@pytest.mark.parametrize("model", ["builtin", "menagerie"])
def test_every_model_gets_the_task_s_figures(model, request):
    if model != "builtin":
        request.getfixturevalue("menagerie")
    scene = scene_of(model=model).model
    assert scene.opt.timestep == 0.002
    assert scene.camera("front").id != scene.camera("wrist").id
    assert np.all(scene.actuator_forcerange == scene_of().model.actuator_forcerange)
    assert scene.neq == 0
    for cube in ("red_cube", "blue_cube"):
        assert scene.body(cube).mass == pytest.approx(0.08)
        assert scene.geom(cube).size == pytest.approx(0.022)
        assert scene.geom(cube).friction[0] == 1.2
