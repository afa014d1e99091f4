"""LeRobot. This folder is an EnvHub repository: `python -m` on it prints its path."""

from so101_envs.integrations.lerobot.wrapper import LeRobotEnv

__all__ = ["LeRobotEnv"]
