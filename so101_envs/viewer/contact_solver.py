"""One world in plain MuJoCo, for the poses and contact forces that the back ends do not keep."""

import functools

import mujoco
import numpy as np
import warp as wp

from so101_envs.env.state import State
from so101_envs.physics.backend import Inputs
from so101_envs.physics.motors import Motors
from so101_envs.randomization.parameters import Parameters, as_matrix
from so101_envs.randomization.variation import Variation
from so101_envs.scene.build import Scene
from so101_envs.scene.engine import engine_model, set_qpos


class ContactSolver:
    """`model` and `data` are those of the state that it was last given."""

    def __init__(self, scene: Scene, table: Parameters, resized: bool) -> None:
        self.model = model = engine_model(scene, sensors=False, resizable=resized)
        randomized = resized or table.has_choices
        self.data = mujoco.MjData(model)
        self._table = table
        self._physics = wp.array(as_matrix(table.nominal(1)), device="cpu")
        field, of_data = (functools.partial(getattr, owner) for owner in (model, self.data))
        if randomized:  # if not, no state can differ from the nominal
            self._variation = Variation.on_host(field, model, scene, self._physics)
        self._servos, self._motors = scene.servos, None
        self._setpoints = wp.zeros((1, 1, len(scene.servos)), dtype=float, device="cpu")
        if scene.servo is not None:
            inputs = Inputs(self._physics, randomized, self._setpoints)
            self._motors = Motors.on_host(scene, inputs, field, of_data)

    def solve(self, state: State) -> None:
        physics, data = as_matrix(self._table.conform(state.physics)), self.data
        if (physics != self._physics.numpy()).any():
            self._physics.assign(physics)
            self._variation.apply()
        delay = int(state.physics["delay_steps"][0])
        set_qpos(data, state.qpos[0])
        data.qvel, data.qacc_warmstart = (
            x[0, : self.model.nv] for x in (state.qvel, state.warmstart)
        )
        data.ctrl = state.earlier_ctrl[0, delay - 1] if delay else state.ctrl[0]
        if self._motors is not None:
            self._setpoints.numpy()[0] = (state.ctrl + state.setpoint_offset)[:, self._servos]
            self._motors.drive(0)
        mujoco.mj_forward(self.model, data)

    def counts(self, state: State) -> list[int]:
        """Count the contacts and the constraint rows."""
        self.solve(state)
        return [self.data.ncon, self.data.nefc]

    def forces(self) -> tuple[np.ndarray, np.ndarray]:
        """Each contact's place, and its force in newtons on the geom with the higher id."""
        contact, forces, local = self.data.contact, np.zeros((self.data.ncon, 3)), np.zeros(6)
        for index, (first, second) in enumerate(contact.geom):
            mujoco.mj_contactForce(self.model, self.data, index, local)
            forces[index] = np.sign(second - first) * local[:3] @ contact.frame[index].reshape(3, 3)
        return contact.pos.copy(), forces
