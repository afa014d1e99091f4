"""Any task as a LeRobot robot, with the real follower's names and units."""

import logging
from dataclasses import dataclass, field
from typing import Any

from lerobot.configs import parser
from lerobot.envs.configs import HubEnvConfig
from lerobot.robots import RobotConfig
from lerobot.robots.sim_robot import SimRobot, SimRobotConfig

from so101_envs._support.references import with_absolute_file
from so101_envs.config import image_size
from so101_envs.integrations import lerobot as hub
from so101_envs.integrations.lerobot_robot.keyboard import Keyboard
from so101_envs.integrations.lerobot_robot.seeds import Seeds
from so101_envs.keywords import make_config
from so101_envs.real.follower import NAMES
from so101_envs.real.units import calibration_named
from so101_envs.scene.config import BUILTIN_CAMERAS
from so101_envs.tasks import registry

_NO_TIME_LIMIT = 2**31 - 1  # LeRobot needs a number, and its commands have a limit of their own


@RobotConfig.register_subclass("so101_sim")
@dataclass
class SO101SimConfig(RobotConfig):
    """The `--robot.` flags of the robot type `so101_sim`, which docs/lerobot.md describes."""

    # An ID, or FILE.py:NAME.
    task: str = "PickAndStack-v1"
    # Control steps in a second, which must be the command's own rate.
    fps: int = 30
    # Names, or the files of cameras of your own.
    cameras: list[str] = field(default_factory=lambda: list(BUILTIN_CAMERAS))
    width: int = 128
    height: int = 128
    # The first episode's. Each later one has the next.
    seed: int = 0
    # One of the task's sentences. Only the seeds of which it is true are then played.
    instruction: str | None = None
    # LeRobot's JSON for your follower, or typical.
    calibration: str | None = None
    # visual, physics, sim2real or a TOML file.
    randomization: str | None = None
    # Any other keywords of the environment, as in '{servo: my_arm.toml, shadows: true}'.
    keywords: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Skip the base class's check, which is of real cameras."""


class SO101Sim(SimRobot):
    """The simulator as a LeRobot robot, with the real follower's names and units.

    LeRobot's commands reset it between episodes, and end an episode at its success. It takes the
    six joints of a leader arm or a dataset, or the keys of LeRobot's `keyboard`.

    Args:
        config: Its task, rate and cameras. A wrong one raises ValueError.
    """

    config_class = SO101SimConfig
    name = "so101_sim"
    record_sent_action = True  # so a dataset has the joints' targets, whatever moved them

    def __init__(self, config: SO101SimConfig) -> None:
        task = registry.get(config.task)
        keywords = {
            "control_hz": config.fps,
            "cameras": config.cameras,
            "resolution": image_size((config.height, config.width)),
            "randomization": config.randomization,
            "max_episode_steps": _NO_TIME_LIMIT,
            "on_failure": "truncate",
        } | config.keywords
        env_config = make_config(keywords, {"task": task.name})
        if env_config.action_repeat != 1 or env_config.control_hz != config.fps:
            raise ValueError("give the rate as --robot.fps, and not among --robot.keywords")
        calibration = calibration_named(config.calibration)
        reference = with_absolute_file(config.task) if ".py:" in config.task else task.name
        env = HubEnvConfig(
            hub_path=hub.__path__[0],
            trust_remote_code=True,
            make_env_kwargs=keywords | {"robot_task": reference, "calibration": config.calibration},
        )
        super().__init__(SimRobotConfig(id=config.id, env=env))
        self._keyboard = Keyboard(env_config, calibration)
        self._seed, self._has_moved = config.seed, False
        # lerobot-record stores one sentence for all its episodes, so that must be true of each.
        said = config.instruction or parser.parse_arg("dataset.single_task")
        self._seeds = Seeds(env_config, said) if said else None

    @property
    def instruction(self) -> str:
        """The present episode's sentence."""
        return self.latest.task[0]

    def start_episode(self, seed: int | None = None) -> None:
        """Lay out the next seed, unless nothing has been done with the present one."""
        if seed is None:
            seed = self._seed + self._has_moved
            seed = self._seeds.first_from(seed) if self._seeds else seed
        self._seed = seed
        super().start_episode(self._seed)
        self._has_moved = False
        self._keyboard.reset()
        logging.info("%s: the episode's seed is %d. %s", self.name, self._seed, self.instruction)

    def send_action(self, action: dict[Any, Any]) -> dict[str, float]:
        if all(value is None for value in action.values()):  # the keys that are down
            observation = self.get_observation()
            targets = self._keyboard.targets(action, [observation[name] for name in NAMES])
            action = dict(zip(NAMES, targets, strict=True))
        self._has_moved = True
        return super().send_action(action)
