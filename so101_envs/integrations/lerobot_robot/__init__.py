"""Importing this package gives LeRobot the robot type `so101_sim`. See docs/lerobot.md."""

from so101_envs.integrations.lerobot_robot.robot import SO101Sim, SO101SimConfig

__all__ = ["SO101Sim", "SO101SimConfig"]
