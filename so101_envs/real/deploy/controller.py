"""From a policy's action to the servos' next targets, in radians, within every bound."""

import collections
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
from so101_envs.real.deploy import grip
from so101_envs.real.deploy.self_guard import SelfGuard
from so101_envs.real.deploy.stops import SafetyStop
from so101_envs.real.deploy.table_guard import TableGuard
from so101_envs.real.units import Calibration
from so101_envs.robots.profiles import MODELS, SO101
from so101_envs.scene.build import build_scene

wp.set_module_options({"enable_backward": False})

ROLL = SO101.servos.index("wrist_roll")
# An unswept roll has its zero where the wrist was held, which may be 10° from between its stops.
_UNSWEPT_DEG, _UNSWEPT_ROLL_RAD = 359.0, np.radians(159.0)
_BEYOND_TRAVEL_RAD = np.radians(5.0)
_BEARING_RAD = 0.1  # a target this near to where it would bear the arm's weight is doing only that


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
        step: The most that each target moves in a period.
        history_ages: How many periods ago each reading of the policy's `history` was.
        held_back: How many times each guard, "table" or "self", has changed a target.
    """

    def __init__(
        self,
        config: Config,
        calibration: Calibration,
        speed: float = 1.0,
        clearance_m: float = 0.0,
    ) -> None:
        step, lead = step_and_lead(config)
        self.step, self._lead = speed * step, np.maximum(lead, SO101.real_servo_lead)
        self.speed, self.history_ages = speed, config.history_ages
        config = dataclasses.replace(
            config,
            model="builtin" if config.model in MODELS else config.model,  # the same joints
            servo=config.servo_model or SO101.servo,
            joint_step_rad=tuple(self.step),
            joint_lead_rad=tuple(lead),
            cameras=(),
            resolution=(1, 1),
            track=(),
        )
        self.scene = scene = build_scene(config)
        self._limits = scene.servo_limits.clip(*np.hsplit(calibration.limits_rad, 2))
        self._travel = calibration.limits_rad.copy()
        self._travel[ROLL] = self._travel[ROLL].clip(*SO101.real_limits["wrist_roll"])
        if calibration.travel_deg[ROLL] > _UNSWEPT_DEG:
            self._limits[ROLL] = self._limits[ROLL].clip(-_UNSWEPT_ROLL_RAD, _UNSWEPT_ROLL_RAD)
        home = scene.model.key_ctrl[0, scene.servos] + scene.desk.zero_offsets_rad
        self.home = home.clip(*self._limits.T)
        self._guard, self.held_back = TableGuard(scene, clearance_m), collections.Counter[str]()
        self._self_guard = SelfGuard(scene, self._guard.hanging)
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

    def check_start(self, positions: np.ndarray) -> None:
        """Raise SafetyStop if a joint reads what it cannot be at."""
        beyond = np.abs(positions - positions.clip(*self._travel.T))
        if beyond.max() > _BEYOND_TRAVEL_RAD:
            raise SafetyStop(
                f"{SO101.servos[beyond.argmax()]} reads {np.degrees(beyond.max()):.0f} degrees "
                "beyond its stop, so its zero is wrong; run lerobot-calibrate, with every joint in "
                "the middle of its travel at the first prompt"
            )

    def first_targets(self, positions: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """Give targets that move nothing. `goals` are the servos' own, or NaN if they have none."""
        bearing = positions + self._guard.sag_rad(positions)
        is_near = np.minimum(np.abs(goals - bearing), np.abs(goals - positions)) < _BEARING_RAD
        gripper = positions[-1] if np.isnan(goals[-1]) else grip.holding(goals[-1], positions[-1])
        return np.append(np.where(is_near, goals, bearing)[:-1], gripper)

    def act(self, action: np.ndarray, positions: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Give the targets after one control step of that action."""
        wanted = self.as_simulated(action, positions, targets)
        return self.towards(wanted, positions, targets)

    def towards(
        self,
        wanted: np.ndarray,
        positions: np.ndarray,
        targets: np.ndarray,
        step: float | np.ndarray | None = None,
    ) -> np.ndarray:
        """Move the targets by at most a step, not far past their joints, and not into anything."""
        step = self.step if step is None else step
        # A target that is beyond its limit already may stay there.
        travel = np.minimum(self._limits[:, 0], targets), np.maximum(self._limits[:, 1], targets)
        leads = np.clip([positions - self._lead, positions + self._lead], *travel)
        low, high = leads.clip(targets - step, targets + step)
        wanted = wanted.clip(low, high)
        apart = self._self_guard.keep_apart(wanted, targets, (low, high))
        above = self._guard.keep_above(apart, positions, targets, (low, high))
        self.held_back["self"] += not np.array_equal(apart, wanted)
        if np.array_equal(above, apart):
            return above
        self.held_back["table"] += 1
        return above if self._self_guard.allows(above, targets) else targets

    def resting(self, positions: np.ndarray, sent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the targets that bear the arm's weight where it is, and those to get there from.

        The second are those that were sent. But a servo whose reading has jumped is pulling at
        full force, so it gets the first at once.
        """
        bearing = positions + self._guard.sag_rad(positions)
        return bearing, np.where(np.abs(sent - positions) > 2 * self._lead, bearing, sent)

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
