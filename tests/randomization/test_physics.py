import itertools

import mujoco
import numpy as np
import pytest

import so101_envs
from helpers import assert_same, expert_states, idle, make, scene_of, stacked, success_rate
from so101_envs import randomization as dr
from so101_envs.randomization import Randomization
from so101_envs.scene.engine import lean_model

PRESET_RANGES = {
    "object_size_m": (0.04, 0.048),
    "object_mass_kg": (0.04, 0.12),
    "object_friction": (0.8, 1.5),
    "payload_kg": dr.Payload().mass_kg,
    "delay_steps": (0, 2),
    "offset_rad": dr.CalibrationOffset().offset_rad,
    "gain_scale": dr.ServoGain().scale,
    "damping_scale": dr.Damping().scale,
    "joint_friction_scale": dr.JointFriction().scale,
}


def compiled_with(physics):
    """The scene, with these values put in by MuJoCo's own compiler."""
    scene = scene_of(servo="ideal")
    spec = scene.spec
    for which, name in enumerate(("red_cube", "blue_cube")):
        geom = spec.geom(name)
        geom.size = [physics["object_size_m"][which] / 2] * 3
        geom.mass, geom.friction[0] = (
            physics["object_mass_kg"][which],
            physics["object_friction"][which],
        )
    spec.body("gripper").mass += physics["payload_kg"]
    for i, name in enumerate(scene.robot.servos):
        spec.joint(name).damping *= physics["damping_scale"][i]
        spec.joint(name).frictionloss *= physics["joint_friction_scale"][i]
        spec.actuator(name).gainprm[0] *= physics["gain_scale"][i]
        spec.actuator(name).biasprm[1] *= physics["gain_scale"][i]
    return spec.compile()


def test_a_world_moves_as_a_model_compiled_with_its_values(backend):
    wide = [dr.ObjectSize(size_m=(0.03, 0.052)), dr.ObjectMass(mass_kg=(0.02, 0.3))]
    wide += [dr.ObjectFriction(), dr.ServoGain(scale=(0.05, 1)), dr.Damping(), dr.JointFriction()]
    wide.append(dr.Payload(mass_kg=(0.1, 0.2)))
    states = expert_states(make(2, servo="ideal", randomization=wide), 60)
    env = make(2, servo="ideal", randomization=wide, **backend)  # which is MuJoCo's own
    errors = {True: [], False: []}
    for state in states[1::6]:
        state.qvel[:, -6:] += (0.3, 0, 0, 0, 0, 9.0)  # blue slides and spins
        env.set_state(state)
        env.step(idle(env))
        after = env.get_state()
        for world, varied in itertools.product(range(2), errors):
            model = compiled_with(state.physics[world]) if varied else env.mj_model
            data = mujoco.MjData(model)
            data.qpos, data.qvel, data.ctrl = (
                state.qpos[world],
                state.qvel[world],
                after.ctrl[world],
            )
            mujoco.mj_step(model, data, 10)
            errors[varied].append(np.abs(data.qpos - after.qpos[world]).max())
    assert np.median(errors[True]) < 1e-4
    assert max(errors[True]) < 2e-3 < np.median(errors[False])


@pytest.mark.parametrize("robot", ["so101", "rebot"])
def test_a_payload_gives_the_arm_the_invweights_that_mujoco_would(robot):
    payload = dr.Payload(mass_kg=(0.02, 0.5))
    env = make(3, "Reach-v1", backend="mujoco", robot=robot, servo="ideal", randomization=payload)
    env.reset(seed=0)
    env.step(idle(env))
    batch, gripper = env.simulation.backend._batch, env.simulation.scene.robot.gripper.body
    for world, mass_kg in enumerate(env.drawn()["payload_kg"]):
        model = lean_model(env.simulation.scene)
        model.body(gripper).mass += mass_kg
        mujoco.mj_setConst(model, mujoco.MjData(model))
        for field in ("body_invweight0", "dof_invweight0"):
            np.testing.assert_allclose(batch.expand(field)[world], getattr(model, field), 1e-6)


@pytest.mark.parametrize("model", ["builtin", "menagerie"])
def test_friction_reaches_the_grasp(model, request):
    if model == "menagerie":
        request.getfixturevalue("menagerie")
    env = make(2, model=model, randomization="physics", autoreset_mode="Disabled")
    states = expert_states(make(1, model=model), 90)
    held = max(states, key=lambda state: state.qpos[0, 8])[[0, 0]]
    assert held.qpos[0, 8] > 0.06
    held.physics["object_mass_kg"][:, 0] = 0.9
    held.physics["object_friction"][:, 0] = (0.1, 2.0)
    env.set_state(held)
    for _ in range(25):
        observation = env.step(idle(env))[0]
    slippery, grippy = observation[:, env.observation_layout["grasp_to_red"]][:, 2]
    assert slippery < grippy - 0.01


def test_success_follows_the_cubes_size():
    sizes = [
        dr.ObjectSize(objects="red_cube", size_m=0.02),
        dr.ObjectSize(objects="blue*", size_m=0.03),
    ]
    env = make(1, randomization=sizes)
    env.reset(seed=0)
    np.testing.assert_allclose(env.get_state().qpos[0, [8, 15]], (0.01, 0.015))
    env.set_state(stacked(env, offset=(0, 0, 0.025)))
    infos = [env.step(idle(env))[4] for _ in range(10)]
    assert infos[-1]["is_success"][0] and infos[-1]["dz"][0] == pytest.approx(0.025, abs=1e-3)


def test_a_delayed_arm_does_the_same_later(backend):
    paths = []
    for steps in (0, 3):
        delay = dr.ActionDelay(steps=steps)
        env = make(1, action_mode="joint_position", randomization=delay, **backend)
        env.reset(seed=0)
        action = np.array([[0.3, -0.3, 0.2, 0.8, -0.5, 0.0]])
        observations = np.array([env.step(action)[0][0] for _ in range(12)])
        assert np.ptp(observations[:, 6:12], axis=0).max() == 0  # the arm knows what it has sent
        paths.append(observations[:, 0])
    assert np.abs(paths[1][:3]).max() < 1e-4 < paths[0][2]
    np.testing.assert_allclose(paths[1][3:], paths[0][:-3], atol=1e-3)


def test_an_offset_moves_the_joint_and_not_its_reading():
    offset = dr.CalibrationOffset(joints="shoulder_pan", offset_rad=0.1)
    env = make(1, action_mode="joint_position", randomization=offset)
    env.reset(seed=0)
    for _ in range(40):
        observation = env.step(np.array([[0.0, -0.3, 0.2, 0.8, -0.5, 0.0]]))[0][0]
    assert env.get_state().qpos[0, 0] == pytest.approx(observation[0] - 0.1)
    np.testing.assert_allclose(observation[[0, 6]], 0, atol=0.02)  # friction stops it short


def test_an_encoder_is_noisy_and_stepped():
    env = make(200, randomization=dr.Encoder(step_rad=0.002, noise_rad=0.01))
    first = env.reset(seed=0)[0][:, :6]
    errors = [first - env.get_state().qpos[:, :6]]
    errors.append(env.step(idle(env))[0][:, :6] - env.get_state().qpos[:, :6])
    np.testing.assert_allclose(first / 0.002, np.round(first / 0.002), atol=1e-3)
    assert np.std(errors) == pytest.approx(0.01, rel=0.05) and abs(np.mean(errors)) < 1e-3
    assert abs(np.corrcoef(errors[0].ravel(), errors[1].ravel())[0, 1]) < 0.1


def test_draws_are_the_same_on_every_back_end_and_in_any_batch(backend):
    keywords = {"randomization": "sim2real", "cameras": "front", "resolution": 8}
    reference, env = make(5, **keywords), make(2, **keywords, **backend)
    for each in (reference, env):
        each.reset(seed=3)
        each.reset()
    assert_same({name: rows[:2] for name, rows in reference.drawn().items()}, env.drawn())


def test_draws_are_uniform_and_neighbouring_seeds_independent():
    env, draws = make(2000, randomization="physics"), []
    for seed in (0, 1, None):  # the last is seed 1's next episode
        env.reset(seed=seed)
        draws.append(env.drawn())
    masses = np.concatenate([each["object_mass_kg"].T for each in draws])
    assert np.histogram(masses, 8, (0.04, 0.12))[0].min() > 0.9 * masses.size / 8
    assert np.bincount(draws[0]["delay_steps"].astype(int)) == pytest.approx([667] * 3, abs=70)
    series = [*masses, np.roll(masses[0], 1), np.roll(masses[0], -1), *draws[0]["gain_scale"].T]
    assert np.abs(np.corrcoef(series) - np.eye(len(series))).max() < 0.09


def test_a_component_draws_the_same_beside_others_and_as_often_as_asked():
    alone = make(randomization=dr.ObjectMass())
    among = make(randomization=Randomization.preset("physics") + dr.Damping(every="frame"))
    for env in (alone, among):
        env.reset(seed=0)
    first = among.drawn()
    among.step(idle(among))
    assert_same(alone.drawn()["object_mass_kg"], among.drawn()["object_mass_kg"])
    assert (first["damping_scale"] != among.drawn()["damping_scale"]).all()


def test_a_saved_state_restores_every_draw(tmp_path, backend):
    randomization = Randomization.preset("sim2real") + dr.ActionDelay(steps=2)
    keywords = {"randomization": randomization, "cameras": "wrist", "resolution": 16, **backend}
    env, other = make(**keywords), make(**keywords)
    expert = so101_envs.Expert(env)
    env.reset(seed=0)
    for _ in range(5):
        observation = env.step(expert.act())[0]
    env.get_state().save(tmp_path / "state.npz")
    other.reset(seed=9)
    assert_same(other.set_state(so101_envs.State.load(tmp_path / "state.npz"))[0], observation)
    assert_same(other.drawn(), env.drawn())
    for each in (env, other):
        each.step(idle(env))
    tolerance = 1e-5 if "cuda" in env.device else 0
    np.testing.assert_allclose(other.get_state().qpos, env.get_state().qpos, rtol=0, atol=tolerance)


def test_a_state_whose_physics_cannot_be_kept_is_refused():
    env = make(randomization="physics")
    env.reset(seed=0)
    with pytest.raises(ValueError, match=r"object_size_m.*randomization='physics'"):
        make().set_state(env.get_state())
    state = env.get_state()
    state.physics["delay_steps"][0] = 99
    with pytest.raises(ValueError, match=r"delay_steps.*from 0 to 5, not 99"):
        env.set_state(state)


def test_a_bad_action_leaves_delayed_targets_alone():
    env = make(randomization=[dr.ActionDelay(steps=2), dr.Damping(every="frame")], output="torch")
    before = expert_states(env, 4)[-1]
    env.set_state(before)
    actions = so101_envs.Expert(env).act()
    actions[0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        env.step(actions)
    assert_same(env.get_state(), before)


@pytest.mark.parametrize("robot", ["so101", "rebot"])
def test_every_corner_of_the_preset_stays_finite(backend, robot):
    """A GPU takes every corner, with the joints moving together; a CPU takes a sample."""
    axes = [(name, cube) for name in PRESET_RANGES if name.startswith("cube") for cube in (0, 1)]
    axes += [(name, ...) for name in PRESET_RANGES if not name.startswith("cube")]
    corners = np.array(list(itertools.product((0, 1), repeat=len(axes))))
    if "cuda" not in backend.get("device", ""):
        sample = np.random.default_rng(0).choice(corners, 62 * (backend["backend"] == "mujoco"))
        corners = np.vstack([corners[[0, -1]], sample])
    env = make(
        len(corners), robot=robot, randomization="physics", autoreset_mode="Disabled", **backend
    )
    env.reset(seed=0)
    state = env.get_state()
    for (name, where), ends in zip(axes, corners.T, strict=True):
        state.physics[name].T[where] = np.take(PRESET_RANGES[name], ends)
    state.qpos[:, [-12, -5]] = state.physics["object_size_m"] / 2
    env.set_state(state)
    assert success_rate(env) > 0.9  # a step raises if any world diverges or overflows
    random = np.random.default_rng(0)
    for _ in range(8):
        actions = random.choice([-1.0, 1.0], env.action_space.shape)
        assert all(np.isfinite(env.step(actions)[0]).all() for _ in range(8))


@pytest.mark.parametrize("mode", ["joint_delta", "joint_position"])
def test_the_expert_copes(mode):
    env = make(32, randomization="sim2real", action_mode=mode, autoreset_mode="Disabled")
    env.reset(seed=0)
    assert success_rate(env) >= 0.95


@pytest.mark.gpu
def test_the_expert_copes_in_2048_worlds():
    env = make(2048, device="cuda:0", randomization="sim2real", autoreset_mode="Disabled")
    env.reset(seed=0)
    assert success_rate(env) >= 0.95
