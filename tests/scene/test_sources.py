import pytest

from helpers import edited_arm, make, scene_of


def test_a_wrong_checkout_is_not_replaced_in_silence(monkeypatch, tmp_path):
    monkeypatch.setenv("SO101_ENVS_MENAGERIE", str(tmp_path))
    with pytest.raises(ValueError, match=r"SO101_ENVS_MENAGERIE names .* no robotstudio_so101"):
        scene_of(model="cad")


@pytest.mark.parametrize("model", ["cad", "menagerie"])
def test_rebot_refuses_upstream_models_by_name(model):
    with pytest.raises(ValueError, match=f"'rebot' has no model='{model}'"):
        scene_of(robot="rebot", model=model)


def test_a_users_mjcf_is_used_and_gets_our_time_step(tmp_path):
    path = edited_arm(tmp_path, 'impratio="10"', 'impratio="17" timestep="0.01"')
    options = make(model=path).mj_model.opt
    assert (options.impratio, options.timestep) == (17, 0.002)


def test_a_users_defaults_do_not_reach_the_cubes_or_the_table(tmp_path):
    defaults = '<default><geom margin="0.003" condim="1" priority="5" material="servo"/>'
    theirs, ours = scene_of(model=edited_arm(tmp_path, "<default>", defaults)), scene_of()
    for name in ("red_cube", "table_surface"):
        for field in ("margin", "condim", "priority", "matid"):
            assert getattr(theirs.model.geom(name), field) == getattr(ours.model.geom(name), field)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('<option integrator="implicitfast"', '<option solver="PGS"', "cannot run.*(PGS|Newton)"),
        ('name="elbow_flex" joint', 'name="elbow" joint', "no actuator 'elbow_flex'"),
        ('joint="wrist_roll"', 'joint="wrist_roll" gear="2"', "'wrist_roll' is not a position"),
        ('joint="gripper"', 'joint="gripper" timeconst="0.1"', "actuator activations"),
        ('"base" pos="0 0 0"', '"base" pos="0.1 0 0"', "not fixed at the origin"),
        ('angle="radian"', 'angle="radian" settotalmass="0.5"', "changes the objects' mass"),
        ("</mujoco>", "", "cannot read the model"),
    ],
)
def test_an_unfit_model_is_refused_with_the_reason(tmp_path, backend, old, new, message):
    with pytest.raises(ValueError, match=message):
        make(model=edited_arm(tmp_path, old, new), **backend)
