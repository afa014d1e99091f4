"""From a policy's action to the servos' next targets, in radians, within every bound."""

import dataclasses

import numpy as np
import warp as wp

from so101_envs.config import Config
from so101_envs.control.actions import next_target
from so101_envs.control.hand_actions import HAND_ACTIONS, to_joint_actions
from so101_envs.control.limits import step_and_lead
from so101_envs.control.params import EnvParams, make_params
from so101_envs.physics.backend import Motion, make_motion
from so101_envs.physics.kinematics import update_poses
from so101_envs.randomization.parameters import Parameters
from so101_envs.real.deploy.table import TableGuard
from so101_envs.real.units import Calibration
from so101_envs.robots.profiles import MODELS, SO101
from so101_envs.scene.build import build_scene

wp.set_module_options({"enable_backward": False})


@wp.kernel
def _next_targets(
    params: EnvParams, actions: wp.array2d[float], motion: Motion, targets: wp.array[float]
) -> None:
    i = wp.tid()
    servo = params.servos[i]
    target, position = float(motion.ctrl[0, servo.actuator]), float(motion.qpos[0, servo.qposadr])
    targets[i] = next_target(params, servo, actions[0, i], target, position, 0.0)


class Controller:
    """Runs the simulator's own action kernels, on the CPU, with the real arm's readings.

    Args:
        config: Its arm, its desk and its actions are used.
        calibration: No target goes beyond this arm's travel.
        speed: The share of the step that a target may move in a period.
        clearance_m: How far above the table the hand stays.

    Attributes:
        scene: The arm alone.
        home: The targets at which an episode begins.
        periods_at_table: How many times the table has changed a target.
    """

    def __init__(
        self,
        config: Config,
        calibration: Calibration,
        speed: float = 1.0,
        clearance_m: float = 0.0,
    ) -> None:
        step, lead = step_and_lead(config)
        self._step, self._lead = speed * step, np.maximum(lead, SO101.real_servo_lead)
        config = dataclasses.replace(
            config,
            model="builtin" if config.model in MODELS else config.model,  # the same joints
            servo=config.servo_model or SO101.servo,
            joint_step_rad=tuple(self._step),
            joint_lead_rad=tuple(lead),
            cameras=(),
            resolution=(1, 1),
            track=(),
        )
        self.scene = scene = build_scene(config)
        self._limits = scene.servo_limits.clip(*np.hsplit(calibration.limits_rad, 2))
        self.home = scene.model.key_ctrl[0, scene.servos].clip(*self._limits.T)
        self._guard, self.periods_at_table = TableGuard(scene, clearance_m), 0
        self._qpos, self._ctrl = scene.model.jnt_qposadr[scene.servo_joints], scene.servos
        with wp.ScopedDevice("cpu"):
            self._params = make_params(scene, config, Parameters.of_scene(scene))
            self._motion = make_motion(scene.model, 1)
            self._poses = wp.zeros((1, scene.model.nbody), dtype=wp.transform)
            width = HAND_ACTIONS if self._params.hand_actions else len(self.home)
            self._actions = wp.zeros((1, width), dtype=float)
            self._joint_actions = wp.zeros((1, len(self.home)), dtype=float)
            self._targets = wp.zeros(len(self.home), dtype=float)
        if self._params.hand_actions:  # the other joints must make up for one that is at its stop
            servos = self._params.servos.numpy()
            servos["low"], servos["high"] = self._limits.T
        self.as_simulated(np.zeros(width), self.home, self.home)  # compiles

    def reset(self) -> None:
        """Begin a run, with no memory of the last."""
        self._guard.reset()

    def act(self, action: np.ndarray, positions: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Give the targets after one control step of that action."""
        wanted = self.as_simulated(action, positions, targets)
        return self.towards(wanted, positions, targets)

    def towards(
        self,
        wanted: np.ndarray,
        positions: np.ndarray,
        targets: np.ndarray,
        step: float | None = None,
    ) -> np.ndarray:
        """Move the targets by at most a step, not far past their joints, and not into the table."""
        bounds = np.clip([positions - self._lead, positions + self._lead], *self._limits.T)
        low, high = bounds.clip(targets - (step or self._step), targets + (step or self._step))
        wanted = wanted.clip(low, high)
        allowed = self._guard.keep_above(wanted, positions, targets, (low, high))
        self.periods_at_table += not np.array_equal(allowed, wanted)
        return allowed

    def hold(self, positions: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Give the targets that bear the arm's weight where it is, and keep its grip as it is."""
        bearing = positions + self._guard.sag_rad(positions)
        bearing = bearing.clip(targets - self._lead, targets + self._lead)
        return np.append(bearing[:-1], targets[-1])

    def as_simulated(
        self, action: np.ndarray, positions: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        """Give the targets that the simulator would send, with none of the other bounds."""
        params, motion, actions = self._params, self._motion, self._actions
        motion.qpos.numpy()[0, self._qpos], motion.ctrl.numpy()[0, self._ctrl] = positions, targets
        actions.numpy()[0] = action
        launch = {"device": "cpu", "block_dim": 32}
        if params.hand_actions:
            wp.launch(update_poses, 1, [params.tree, motion.qpos, self._poses], **launch)
            inputs = [params, motion, self._poses, actions, self._joint_actions]
            wp.launch(to_joint_actions, 1, inputs, **launch)
            actions = self._joint_actions
        wp.launch(_next_targets, len(targets), [params, actions, motion, self._targets], **launch)
        return self._targets.numpy().astype(float)
