"""The scripted policy, bound to an environment."""

from typing import Any

import warp as wp

from so101_envs.control.steering import make_expert_params
from so101_envs.env.single import batch_of
from so101_envs.tasks import expert


class Expert:
    """Stacks the cubes from whatever state each world is in. It runs on the environment's device.

    It has no memory, so it needs no reset, and it can label states that another policy reached.
    """

    def __init__(self, env: Any) -> None:
        self._env = batch_of(env, "Expert")
        self._single = self._env is not getattr(env, "unwrapped", env)
        simulation = self._env.simulation
        self.params = make_expert_params(simulation.scene, simulation.config.action_repeat)
        self._actions = wp.empty_like(simulation.actions)

    def act(self) -> Any:
        """The actions for the present state, in the environment's action mode and output form."""
        simulation, transfer = self._env.simulation, self._env.transfer
        inputs = [simulation.params, self.params, simulation.worlds, simulation.poses]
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
