"""Playing a recording's commands on the simulated arm, in free air, on CPU MuJoCo."""

import dataclasses
from collections.abc import Sequence

import mujoco
import numpy as np
import warp as wp
from mujoco.batch import Batch

from so101_envs.control.setpoints import follow_target
from so101_envs.physics.backend import Inputs
from so101_envs.physics.motors import Motors, motor_columns, read_motor
from so101_envs.randomization.parameters import Parameters, as_matrix
from so101_envs.real.logs import Episode
from so101_envs.robots.servos import IDEAL, ServoModel
from so101_envs.scene.build import Scene, build_scene
from so101_envs.scene.config import SceneConfig
from so101_envs.scene.engine import lean_model
from so101_envs.scene.timing import PHYSICS_HZ

wp.set_module_options({"enable_backward": False})

_TIMESTEP_S = 1 / PHYSICS_HZ
_MOST_WORLD_STEPS = 2**21  # in one batch, which bounds its memory


@wp.kernel
def _follow_commands(
    columns: wp.vec4i,
    physics: wp.array2d[wp.float64],
    times: wp.array2d[wp.float64],
    commands: wp.array3d[float],
    setpoints: wp.array3d[float],
) -> None:
    """A world's first command is its starting pose, and its last time is infinite."""
    world, servo = wp.tid()
    motor, row = read_motor(columns, physics[world], servo), int(0)
    setpoint = wp.vec2(commands[world, 0, servo], 0.0)
    for substep in range(setpoints.shape[1]):
        began = wp.float64(substep) / wp.float64(PHYSICS_HZ) - wp.float64(motor.latency_s)
        done = float(0.0)
        while done < _TIMESTEP_S:
            until = wp.clamp(float(times[world, row + 1] - began), done, _TIMESTEP_S)
            setpoint = follow_target(motor, setpoint, commands[world, row, servo], until - done)
            row += wp.where(until < _TIMESTEP_S, 1, 0)
            done = until
        setpoints[world, substep, servo] = setpoint[0]


def simulate(episodes: Sequence[Episode], servos: Sequence[ServoModel | None]) -> list[np.ndarray]:
    """Play each episode with the servo at its index. Returns the joints at the episode's times.

    The servos are all real, or all None for "ideal".
    """
    scene = build_scene(SceneConfig(servo=servos[0] or IDEAL))
    order = sorted(range(len(episodes)), key=lambda i: -episodes[i].time_s[-1])
    results: dict[int, np.ndarray] = {}
    while order:
        # Worlds in a batch all take as many steps as the longest, so short ones go apart.
        longest_s = episodes[order[0]].time_s[-1]
        most = max(int(_MOST_WORLD_STEPS / (longest_s * PHYSICS_HZ + 2)), 1)
        group = [i for i in order[:most] if episodes[i].time_s[-1] >= longest_s / 2]
        played = _play(scene, [episodes[i] for i in group], [servos[i] for i in group])
        results |= dict(zip(group, played, strict=True))
        order = order[len(group) :]
    return [results[i] for i in range(len(episodes))]


def _play(
    scene: Scene, episodes: list[Episode], servos: list[ServoModel | None]
) -> list[np.ndarray]:
    model, steps = lean_model(scene), int(episodes[0].time_s[-1] * PHYSICS_HZ) + 2
    # What the real arm touched is not known, and each arm has its own stops.
    model.opt.disableflags |= (
        mujoco.mjtDisableBit.mjDSBL_CONTACT | mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL
    )
    batch = Batch(model, len(episodes))
    batch.expand("jnt_range")[:] = [episode.limits for episode in episodes]
    batch.qpos = [episode.reading[0] for episode in episodes]
    times, commands = _padded(episodes)
    clock, path = np.arange(steps) / PHYSICS_HZ, np.empty((len(episodes), steps, model.nq))
    if scene.servo is None:
        rows = np.array([np.searchsorted(row, clock + 1e-9) - 1 for row in times])
        held = np.take_along_axis(commands, rows[:, :-1, None], axis=1)
        path[:, 0] = batch.qpos
        path[:, 1:] = batch.rollout(steps - 1, held)["qpos"]
    else:
        inputs = _inputs(scene, servos, times, commands, steps)
        motors, qpos = Motors.on_host(scene, inputs, batch.expand, batch.bind), batch.qpos
        for step in range(steps):
            path[:, step] = qpos
            motors.drive(step)
            batch.step()
    if batch.warning[:, :, 1].any():
        raise ValueError("the simulated arm diverged with that servo")
    return [
        np.transpose([np.interp(episode.time_s, clock, joint) for joint in joints.T])
        for episode, joints in zip(episodes, path, strict=True)
    ]


def _padded(episodes: list[Episode]) -> tuple[np.ndarray, np.ndarray]:
    rows = max(len(episode.time_s) for episode in episodes) + 2
    times, commands = np.full((len(episodes), rows), np.inf), np.zeros((len(episodes), rows, 6))
    for world, episode in enumerate(episodes):
        own = slice(len(episode.time_s) + 1)
        times[world, own] = -1.0, *episode.time_s
        commands[world, own] = np.vstack([episode.reading[0], episode.command]).clip(
            *episode.limits.T
        )
    return times, commands


def _inputs(
    scene: Scene, servos: list, times: np.ndarray, commands: np.ndarray, steps: int
) -> Inputs:
    table = Parameters.of_scene(scene)
    records = table.nominal(len(servos))
    for world, servo in enumerate(servos):
        for name, value in dataclasses.asdict(servo).items():
            records[f"servo_{name}"][world] = value
    with wp.ScopedDevice("cpu"):
        physics, setpoints = wp.array(as_matrix(records)), wp.empty((len(servos), steps, 6), float)
        log = [wp.array(times), wp.array(commands, dtype=float)]
        wp.launch(
            _follow_commands, (len(servos), 6), [motor_columns(table), physics, *log, setpoints]
        )
    return Inputs(physics, True, setpoints)
