"""The 3D view: the world, its colliders, its contacts and its ghost."""

from typing import Any

import mujoco
import numpy as np

from so101_envs.randomization.parameters import Parameters
from so101_envs.scene.build import Scene
from so101_envs.viewer.contact_solver import ContactSolver
from so101_envs.viewer.figure import Figure, colliding_parts, seen_parts
from so101_envs.viewer.probe import Snapshot

_COLLIDER, _GHOST, _CONTACT = (40, 200, 110), (0, 200, 255), (255, 0, 200)
_ARROW_M = 0.018  # for 1 N; it grows with the square root, as a grasp is 100 times a cube's weight
_FOVY_RAD, _LEAST_FOVX_RAD = np.radians(45), np.radians(44)


def _widen_view(camera: Any) -> None:
    """Keep the arm's whole reach in sight when the panels leave a narrow strip between them."""
    camera.fov = max(_FOVY_RAD, 2 * np.arctan(np.tan(_LEAST_FOVX_RAD / 2) / camera.aspect))


class Stage:
    def __init__(self, server: Any, scene: Scene, contact_solver: ContactSolver) -> None:
        model, view, reach = scene.model, server.scene, scene.robot.desk.spawn_distance_m[1]
        self._contact_solver, self._ghost_data = contact_solver, mujoco.MjData(model)
        self._model, self._parameters = model, Parameters.of_scene(scene)
        self._objects = [model.body(name).id for name in scene.shapes]
        view.set_up_direction("+z")
        server.initial_camera.position = (2.7 * reach, -1.7 * reach, 1.6 * reach)
        server.initial_camera.fov = _FOVY_RAD
        server.on_client_connect(lambda client: client.camera.on_update(_widen_view))
        server.initial_camera.look_at = (0.5 * reach, 0.0, 0.3 * reach)
        seen = seen_parts(model)
        moving = [part for part in seen if part.body > 0]
        Figure(view, "/table", [part for part in seen if part.body == 0])
        self._body = Figure(view, "/world", moving)
        self._colliders = Figure(view, "/colliders", colliding_parts(scene), _COLLIDER)
        self._ghost = Figure(view, "/ghost", moving, _GHOST)
        self._points = view.add_point_cloud(
            "/points",
            np.zeros((1, 3)),
            _CONTACT,
            point_size=0.005,
            point_shape="circle",
            precision="float32",
        )
        self._lines = view.add_line_segments(
            "/forces", np.zeros((1, 2, 3)), _CONTACT, thickness=0.0015
        )

    def show(self, snapshot: Snapshot, colliders: bool, contacts: bool) -> None:
        """The contact solver must hold the snapshot's state."""
        contact_solver, physics = self._contact_solver, snapshot.state.physics
        choices, scales = self._parameters.choices(physics), self._parameters.scales(physics)
        drawn = zip(choices[0].tolist(), scales[0].tolist(), strict=True)
        objects = dict(zip(self._objects, drawn, strict=True))
        shown, hidden = (
            (self._colliders, self._body) if colliders else (self._body, self._colliders)
        )
        shown.pose(contact_solver.data, objects)
        hidden.root.visible = False
        if snapshot.ghost is None:
            self._ghost.root.visible = False
        else:
            self._ghost_data.qpos = snapshot.ghost
            mujoco.mj_kinematics(self._model, self._ghost_data)
            self._ghost.pose(self._ghost_data, objects)
        self._points.visible = self._lines.visible = contacts = (
            contacts and contact_solver.data.ncon > 0
        )
        if contacts:
            places, forces = contact_solver.forces()
            lengths = np.sqrt(np.linalg.norm(forces, axis=1, keepdims=True) + 1e-9)
            # Drawn behind the point, as a push, where the geom that it pushes does not hide it.
            tails = places - _ARROW_M * forces / lengths * np.where(places[:, 2:] < 0.002, -1, 1)
            self._points.points = places.astype(np.float32)
            self._lines.points = np.stack([tails, places], axis=1).astype(np.float32)
