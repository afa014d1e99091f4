"""The scripted policy, bound to an environment."""

from typing import Any

import warp as wp

from so101_envs.env.single import PickAndStackEnv
from so101_envs.env.vector import PickAndStackVectorEnv
from so101_envs.task import expert


class Expert:
    """Stacks the cubes from whatever state each world is in. It runs on the environment's device.

    It has no memory, so it needs no reset, and it can label states that another policy reached.
    """

    def __init__(self, env: Any) -> None:
        base = getattr(env, "unwrapped", env)
        self._single = isinstance(base, PickAndStackEnv)
        self._env = base._batch if self._single else base
        if not isinstance(self._env, PickAndStackVectorEnv):
            raise ValueError(
                "Expert needs a so101_envs environment from gym.make, or from gym.make_vec in its "
                f"default vectorization mode, not a {type(base).__name__}"
            )
        simulation = self._env._simulation
        self._habits = expert.make_habits(simulation.scene, simulation.config.action_repeat)
        self._actions = wp.empty_like(simulation.actions)

    def act(self) -> Any:
        """The actions for the present state, in the environment's action mode and output form."""
        simulation, transfer = self._env._simulation, self._env._transfer
        inputs = [simulation.task, self._habits, simulation.worlds, simulation.poses]
        with transfer.stream():
            wp.launch(
                expert.act,
                self._env.num_envs,
                [*inputs, self._actions],
                device=simulation.device,
                block_dim=32,
            )
            actions = transfer.take(self._actions)
        return actions[0] if self._single else actions
