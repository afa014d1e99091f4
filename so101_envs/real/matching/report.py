"""What is said of the servo, the zeros and the cameras."""

import numpy as np

from so101_envs.real.identify import Fit
from so101_envs.real.matching.cameras import CameraFit
from so101_envs.real.matching.desk import Finding
from so101_envs.real.matching.solve import Solution
from so101_envs.real.matching.view import DELAY, OFFSETS, POSITION
from so101_envs.robots.profiles import SO101
from so101_envs.scene.config import MOST_OFFSET_RAD

_SURE_SERVO_DEG, _SURE_OFFSET_RAD = 1.5, np.radians(1.0)


def of_servo(fit: Fit) -> Finding:
    if fit.too_small:
        return Finding("servo", "default", "the motion is too small to tell what it is like")
    error, before = fit.rms_deg["held_out"], fit.rms_deg[fit.start]
    said = f"off by {error:.2f} degrees rms on motion that was held out ({fit.start}: {before:.2f})"
    said += f"; the motion does not show {', '.join(fit.unsure)}" * bool(fit.unsure)
    return Finding("servo", "sure" if error < _SURE_SERVO_DEG else "unsure", said)


def of_zeros(solution: Solution) -> Finding:
    """The pan's is left out of the verdict, since only the look of the base depends on it."""
    if not solution.covariances:
        return Finding("joint zeros", "default", "no camera shows them")
    offsets, doubts = solution.shared[OFFSETS], 2 * solution.spread[OFFSETS]
    if np.abs(offsets).max() > MOST_OFFSET_RAD:
        worst = np.abs(offsets).argmax()
        said = (
            f"{SO101.servos[worst]} is off by {np.degrees(offsets[worst]):.0f} degrees, which is "
        )
        said += "too much to simulate; run lerobot-calibrate and record again"
        return Finding("joint zeros", "default", said)
    said = f"they read {', '.join(f'{x:+.1f}' for x in np.degrees(offsets))} degrees too much, "
    said += f"give or take {np.degrees(doubts[1:].max()):.1f}"
    return Finding("joint zeros", "sure" if doubts[1:].max() < _SURE_OFFSET_RAD else "unsure", said)


def of_camera(fit: CameraFit, fps: float) -> list[Finding]:
    what, kind = f"camera {fit.name}", "on the wrist" if fit.view.body else "fixed"
    agreement = f"the edges agree to {fit.agreement:.0%}"
    if fit.marks:
        agreement += f", and {fit.explained_marks:.0%} of the table's marks fit"
    if not fit.is_found:
        return [Finding(what, "default", f"{kind}, and not found: {agreement}")]
    pose, delay_ms = fit.view.pose, 1000 * fit.view.pose.numbers[DELAY]
    place = ", ".join(f"{1000 * x:.0f}" for x in pose.numbers[POSITION])
    said = f"{kind} at ({place}) mm, with a view {pose.fovy_deg:.0f} degrees high, "
    said += f"give or take {fit.doubt_px:.1f} px of 480; {agreement}"
    if len(fit.runs) > 1:
        moves = ", ".join(str(run[0]) for run in fit.runs[1:])
        said += f"; it was moved before episode {moves}, and this is where it was last"
    is_timed = fit.delay_doubt_s < 0.5 / fps and fit.is_sure
    late = f"{round(delay_ms)} ms, give or take {1000 * fit.delay_doubt_s:.0f}"
    return [
        Finding(what, "sure" if fit.is_sure else "unsure", said),
        Finding(f"delay of {fit.name}", "sure" if is_timed else "unsure", late),
    ]
