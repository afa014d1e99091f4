"""Short ways to make environments and to bring them into interesting states."""

from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np

import so101_envs
from so101_envs.config import Config
from so101_envs.registration import BUILTIN_TASKS
from so101_envs.robots.sources import ASSETS
from so101_envs.tasks import scenes

ENV_ID = "so101_envs/PickAndStack-v1"
DATA = Path(__file__).parent / "data"
EXAMPLES = Path(__file__).parents[1] / "examples"
TASKS = [name.removeprefix("so101_envs/") for name in BUILTIN_TASKS]
RED, BLUE = slice(6, 13), slice(13, 20)  # of the SO-101 scene's qpos


def make(worlds=2, task=ENV_ID, **keywords):
    """With the defaults that users get, on the CPU unless it is told otherwise."""
    keywords.setdefault("device", "cpu")
    return gym.make_vec(so101_envs.tasks.get(task).name, num_envs=worlds, **keywords)


def scene_of(task=ENV_ID, **keywords):
    return scenes.scene_of(Config(task=task, **keywords))


def idle(env):
    return np.zeros(env.action_space.shape, np.float32)


def expert_states(env, steps, seed=0):
    """The state before each of that many expert steps."""
    expert, states = so101_envs.Expert(env), []
    env.reset(seed=seed)
    for _ in range(steps):
        states.append(env.get_state())
        env.step(expert.act())
    return states


def success_rate(env, steps=400):
    """Of the expert, from the present state, in an environment that does not reset itself."""
    expert, succeeded = so101_envs.Expert(env), np.zeros(env.num_envs, bool)
    for _ in range(steps):
        succeeded |= env.step(expert.act())[4]["is_success"]
        if succeeded.all():
            break
    return succeeded.mean()


def stacked(env, worlds=slice(None), offset=(0.0, 0.0, 0.044)):
    """The present state, with red put on blue in those worlds."""
    state = env.get_state()
    state.qpos[worlds, RED] = state.qpos[worlds, BLUE]
    state.qpos[worlds, 6:9] += offset
    return state


def at(env, name):
    """An object's position and quaternion in `qpos`."""
    start = env.mj_model.joint(name).qposadr[0]
    return slice(start, start + 3), slice(start + 3, start + 7)


def posed(model, qpos):
    data = mujoco.MjData(model)
    data.qpos[:] = qpos
    mujoco.mj_forward(model, data)
    return data


def edited_arm(folder, old, new):
    """The path of a copy of the built-in arm, with one piece of its text replaced."""
    text = (ASSETS / "so101.xml").read_text()
    assert old in text
    path = folder / "arm.xml"
    path.write_text(text.replace(old, new, 1))
    return path


def assert_same(first, second):
    """Observations, infos or States, to the last bit."""
    if isinstance(first, so101_envs.State):
        first, second = vars(first), vars(second)
    if isinstance(first, dict):
        assert first.keys() == second.keys()
        for key in first:
            assert_same(first[key], second[key])
    elif isinstance(first, tuple) or getattr(first, "dtype", None) == np.dtype(object):
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(first, second)


def write_bowl(path, diameter=0.12, height=0.04, wall=0.004):
    """A round bowl with a flat foot, in whatever format the path's suffix names."""
    import trimesh

    angles = np.linspace(0, 1.2, 7)
    flare = np.column_stack(
        [np.sin(angles) / np.sin(1.2), (1 - np.cos(angles)) / (1 - np.cos(1.2))]
    )
    outside = flare * (0.28 * diameter, height) + (0.22 * diameter, 0)
    inside = flare * (0.28 * diameter - wall, height - wall) + (0.22 * diameter, wall)
    bowl = trimesh.creation.revolve([(0, 0), *outside, *inside[::-1], (0, wall)], sections=32)
    bowl.export(path)
    return path


class RealArm:
    """LeRobot's own follower with a real calibration, never connected."""

    def __init__(self, calibration):
        from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig

        where = {"calibration_dir": calibration.parent, "id": calibration.stem}
        self.robot = SO101Follower(SO101FollowerConfig(port="never opened", **where))
        ends = [(motor.range_min, motor.range_max) for motor in self.robot.bus.calibration.values()]
        self.low, self.high = np.transpose(ends)

    def radians(self, ticks):
        """Joints count from the middle of their travel, and the gripper from its stop at -10°."""
        zeros = [*(self.low + self.high)[:5] / 2, self.low[5] + 4096 / 36]
        return (np.clip(ticks, self.low, self.high) - zeros) * 2 * np.pi / 4096

    def goes_to(self, action):
        ticks = self.robot.bus._unnormalize(dict(enumerate(map(float, action), 1)))
        return self.radians(list(ticks.values()))


def open_box(size, wall, floor):
    """A mesh of a box with no lid, standing on z = 0."""
    import trimesh

    outer = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * size[:2] / 2
    inner = outer - np.sign(outer) * wall
    rings = ((outer, 0), (outer, size[2]), (inner, size[2]), (inner, floor))
    faces = [(0, 2, 1), (0, 3, 2), (12, 13, 14), (12, 14, 15)]
    for start in range(12):
        end = start // 4 * 4 + (start + 1) % 4
        faces += [(start, end, end + 4), (start, end + 4, start + 4)]
    return trimesh.Trimesh([(*xy, z) for ring, z in rings for xy in ring], faces)
