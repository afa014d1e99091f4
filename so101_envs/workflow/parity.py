"""Stage 2: one world of another back end replays the CPU's controls from the CPU's state."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from so101_envs._support.files import write_atomically
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.errors import StepError
from so101_envs.scene.build import Scene
from so101_envs.workflow.reference import Trajectory, play

JOINT_TOLERANCE_RAD = 0.005
OBJECT_TOLERANCE_M = 0.002
# The reward jumps when a contact begins or ends, which may fall on either side of a step's end.
REWARD_TOLERANCE = 0.02
TIMING_TOLERANCE_STEPS = 2


@dataclass
class Comparison:
    report: dict[str, Any]
    joint_rad: np.ndarray  # the largest difference at each step; empty if the replay failed
    object_m: np.ndarray


def differences(scene: Scene, qpos: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each row's largest difference in a joint, and in an object's position."""
    difference = qpos - other
    joints = np.abs(difference[:, scene.model.jnt_qposadr[scene.servo_joints]]).max(1)
    offsets = difference[:, scene.position_columns(scene.free_objects)]
    return joints, np.linalg.norm(offsets, axis=2).max(1, initial=0)


def _rewards_agree(reference: np.ndarray, replayed: np.ndarray) -> bool:
    reach = TIMING_TOLERANCE_STEPS
    nearby = np.lib.stride_tricks.sliding_window_view(
        np.pad(reference, reach, "edge"), 2 * reach + 1
    )
    low, high = nearby.min(1) - REWARD_TOLERANCE, nearby.max(1) + REWARD_TOLERANCE
    return bool(np.all((low <= replayed) & (replayed <= high)))


def compare(cpu: TaskVectorEnv, reference: Trajectory, other: TaskVectorEnv) -> Comparison:
    actions = iter(reference.actions[:, None])
    other.set_state(reference.start)
    try:
        replay = play(other, lambda _: next(actions, None))
    except StepError as error:
        failure = f"{type(error).__name__}: {error}"
        report = {"passed": False, "failures": [failure], "lines": [f"FAILED: {failure}"]}
        return Comparison(report, np.empty(0), np.empty(0))

    scene = cpu.simulation.scene
    joints, moved = differences(scene, replay.qpos, reference.qpos)
    rewards = _rewards_agree(reference.reward, replay.reward)
    ours, theirs = reference.succeeded_at, replay.succeeded_at
    success = ours is None and theirs is None and cpu.task.expert is None
    if ours is not None and theirs is not None:
        success = abs(ours - theirs) <= TIMING_TOLERANCE_STEPS
    differing, usage = other.simulation.backend.differing_fields(), other.diagnostics()
    checks = {
        "the joints differ": joints.max() <= JOINT_TOLERANCE_RAD,
        "the objects differ": moved.max() <= OBJECT_TOLERANCE_M,
        "the rewards differ": rewards,
        "the two did not succeed together": success,
        f"the models differ in {', '.join(differing)}": not differing,
    }
    failures = [failure for failure, holds in checks.items() if not holds]
    lines = [
        replay.check,
        f"worst joint difference {joints.max() * 1e3:.3f} mrad (tolerance "
        f"{JOINT_TOLERANCE_RAD * 1e3:g}), worst object difference {moved.max() * 1e3:.3f} mm "
        f"(tolerance {OBJECT_TOLERANCE_M * 1e3:g})",
        f"rewards {'agree' if rewards else 'differ'}; success {'agrees' if success else 'differs'} "
        f"(step {ours} on the CPU, {theirs} on {other.simulation.engine.title})",
        f"peak contacts {usage['peak_contacts']} of nconmax={usage['nconmax']}, "
        f"peak rows {usage['peak_rows']} of njmax={usage['njmax']}",
        *(f"FAILED: {failure}" for failure in failures),
    ]
    report = replay.info | {
        "passed": not failures,
        "failures": failures,
        "worst_joint_rad": float(joints.max()),
        "worst_object_m": float(moved.max()),
        "rewards_agree": rewards,
        "success_agrees": success,
        **{key: usage[key] for key in ("peak_contacts", "nconmax", "peak_rows", "njmax")},
        "lines": lines,
    }
    return Comparison(report, joints, moved)


def plot(comparisons: dict[str, Comparison], period_s: float, path: Path) -> None:
    """Both differences over time, a line for each seed."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), layout="constrained")
    panels = figure.subplots(2, sharex=True)
    series = (
        ("joint_rad", JOINT_TOLERANCE_RAD, "joints (mrad)"),
        ("object_m", OBJECT_TOLERANCE_M, "objects (mm)"),
    )
    for axes, (name, tolerance, label) in zip(panels, series, strict=True):
        for name_of_line, comparison in comparisons.items():
            values = getattr(comparison, name)
            axes.plot(np.arange(1, len(values) + 1) * period_s, values * 1e3, label=name_of_line)
        axes.axhline(tolerance * 1e3, color="black", linestyle="--", label="tolerance")
        axes.set(ylabel=label, yscale="log")
    panels[0].set_title("Largest difference from CPU MuJoCo")
    panels[1].set_xlabel("time (s)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    with write_atomically(path) as file:
        figure.savefig(file, format="png", dpi=100)
