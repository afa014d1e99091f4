"""One world in plain MuJoCo, for the poses and contact forces that the back ends do not keep."""

import copy
import functools

import mujoco
import numpy as np
import warp as wp

from so101_envs.env.state import State
from so101_envs.randomization import parameters
from so101_envs.randomization.variation import Variation
from so101_envs.scene.build import Scene


class ContactSolver:
    """`model` and `data` are those of the state that it was last given."""

    def __init__(self, scene: Scene) -> None:
        self.model = model = copy.copy(scene.model)
        self.data, self._touches = mujoco.MjData(model), scene.touches()
        self._physics = wp.array(
            parameters.as_matrix(parameters.nominal(model.nu, 1)), device="cpu"
        )
        field = functools.partial(getattr, model)
        self._variation = Variation.on_host(field, model, scene.robot, self._physics)

    def solve(self, state: State) -> None:
        physics, data = parameters.as_matrix(state.physics), self.data
        if (physics != self._physics.numpy()).any():
            self._physics.assign(physics)
            self._variation.apply()
        delay = int(state.physics["delay_steps"][0])
        data.qpos, data.qvel, data.qacc_warmstart = state.qpos[0], state.qvel[0], state.warmstart[0]
        data.ctrl = state.earlier_ctrl[0, delay - 1] if delay else state.ctrl[0]
        mujoco.mj_forward(self.model, data)

    def counts(self, state: State) -> list[int]:
        """The `Touch` bits, the contacts and the constraint rows."""
        self.solve(state)
        touches = np.bitwise_or.reduce(self._touches[tuple(self.data.contact.geom.T)], initial=0)
        return [int(touches), self.data.ncon, self.data.nefc]

    def forces(self) -> tuple[np.ndarray, np.ndarray]:
        """Each contact's place, and its force in newtons on the geom with the higher id."""
        contact, forces, local = self.data.contact, np.zeros((self.data.ncon, 3)), np.zeros(6)
        for index, (first, second) in enumerate(contact.geom):
            mujoco.mj_contactForce(self.model, self.data, index, local)
            forces[index] = np.sign(second - first) * local[:3] @ contact.frame[index].reshape(3, 3)
        return contact.pos.copy(), forces
