"""CPU MuJoCo, following one world of another back end from its state and with its actions."""

import numpy as np

from so101_envs.config import Config
from so101_envs.env.simulation import Simulation
from so101_envs.env.state import State
from so101_envs.env.state_access import write_state
from so101_envs.keywords import keywords_of, make_config
from so101_envs.tasks.task import Task

_ROOMY = 2**20


class Ghost:
    def __init__(self, config: Config, task: Task) -> None:
        changes = {
            "num_envs": 1,
            "backend": "mujoco",
            "device": None,
            "nconmax": _ROOMY,
            "njmax": _ROOMY,
        }
        changes |= {"cameras": (), "track": (), "resolution": 1, "autoreset_mode": "Disabled"}
        self._simulation = Simulation(make_config(keywords_of(config), changes), task, None)

    def begin(self, state: State) -> np.ndarray:
        write_state(self._simulation, state, np.arange(1))
        return state.qpos[0]

    def step(self, action: np.ndarray) -> np.ndarray:
        """Its qpos after that (1, actions) action."""
        self._simulation.actions.assign(action)
        self._simulation.step()
        return self._simulation.worlds.motion.qpos.numpy()[0].copy()
