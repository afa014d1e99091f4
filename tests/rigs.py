"""The simulated arm under LeRobot's own driver, for the tests of `deploy`."""

import contextlib
import json

import numpy as np

from so101_envs.cli import main
from so101_envs.real.deploy.controller import Controller

HOME = np.array([0.0, -0.6, 0.3, 1.55, -1.52, 0.6])
FOLDED = np.array([0.5, -1.74, 1.65, 1.04, 0.0, -0.16])  # as real arms rest, but turned
STRETCHED = [1.5, 0.2, -0.6, 0.3, -0.5, 0.1]
WRIST = {"inputs": ("proprio", "wrist_rgb"), "cameras": "wrist", "resolution": 16}
TICK_RAD = 2 * np.pi / 4096


@contextlib.contextmanager
def deployed(policy, calibration=None, seed=0, speed=1.0, clearance_m=0.0, **keywords):
    """Gives the rig, a deployment on it, and a list that gets the true qpos of every step.

    The keywords change the simulated arm, and the driver is not told of them.
    """
    from so101_envs.real.virtual.evaluation import Rig

    rig = Rig(policy, calibration, device="cpu", **keywords)
    with contextlib.closing(rig), rig.arm, rig.webcams:
        rig.virtual.reset(seed)
        rig.virtual.bus.corrupts = lambda _: False
        path, controller = (
            [],
            Controller(policy.arm_config(), rig.arm.calibration, speed, clearance_m),
        )
        rig.virtual.listeners.append(lambda: path.append(rig.env.get_state().qpos[0]))
        yield rig, rig.deployment(policy, controller), path


def put(rig, pose):
    """Move the arm by hand, just after its power has come on."""
    state = rig.env.get_state()
    state.qpos[0, :6] = state.ctrl[0] = state.earlier_ctrl[0] = pose
    rig.virtual.observe(*rig.env.set_state(state))
    rig.virtual.bus.power_on()


def lay_down(rig):
    """Fold the arm and leave it limp, with old goals in its servos."""
    put(rig, FOLDED)
    rig.virtual.bus.set("goal_position", [2047] * 6)
    rig.virtual.sleep(1)


def command(capsys, *arguments):
    capsys.readouterr()
    status = main([*map(str, arguments), "--json"])
    out, err = capsys.readouterr()
    return status, json.loads(out or "{}"), err
