"""The arm's CAD model, as the fits pose and render it."""

import functools
from dataclasses import dataclass

import mujoco
import numpy as np
import trimesh
import warp as wp
from scipy.spatial.transform import Rotation

from so101_envs.camera import Camera
from so101_envs.randomization.looks import OnGeoms
from so101_envs.randomization.visual.plan import SeedState
from so101_envs.randomization.visual.selection import geom_groups
from so101_envs.rendering.choice import RENDERERS
from so101_envs.rendering.scene_renderer import RenderConfig, SceneRenderer
from so101_envs.robots.sources import VISUAL_GROUP
from so101_envs.scene.build import build_scene
from so101_envs.scene.config import SceneConfig
from so101_renderers import LensModel


@dataclass(frozen=True)
class Rendered:
    """Images of the arm alone, each (frames, height, width, ...). Beside it, `body` is 0."""

    body: np.ndarray
    is_printed: np.ndarray
    depth: np.ndarray
    normals: np.ndarray


class CadArm:
    """Poses are 4 by 4 matrices, in the frame of the underside of the base."""

    def __init__(self) -> None:
        origin = Camera("origin", (0, 0, 0), quat=(1, 0, 0, 0))
        self.scene = build_scene(SceneConfig(model="cad", cameras=(origin,)))
        self._model = model = self.scene.model
        self._data, self.hand = mujoco.MjData(model), model.body(self.scene.robot.gripper.body).id
        self._geoms = np.flatnonzero(model.geom_group == VISUAL_GROUP).tolist()
        printed = geom_groups(model, self._geoms, "match", OnGeoms(names=("printed",)))["printed"]
        self._is_printed = np.isin(range(model.ngeom + 1), printed)  # the last is for no geom
        self._body = np.append(model.geom_bodyid, 0)
        self._renderer = functools.cache(self._make_renderer)

    def poses(self, joints: np.ndarray) -> np.ndarray:
        """Give (poses, bodies, 4, 4) world_from_body, for (poses, 6) joints."""
        found = np.tile(np.eye(4), (len(joints), self._model.nbody, 1, 1))
        for row, pose in zip(found, joints, strict=True):
            self._data.qpos[:] = pose
            mujoco.mj_kinematics(self._model, self._data)
            row[:, :3, :3], row[:, :3, 3] = self._data.xmat.reshape(-1, 3, 3), self._data.xpos
        return found

    def moving_points(self, joints: np.ndarray, count: int) -> np.ndarray:
        """Give (poses, count, 3) points that are spread over the surfaces beyond the shoulder."""
        model, bodies, parts = self._model, [], []
        for geom in self._geoms:
            if model.geom_bodyid[geom] > self.scene.model.jnt_bodyid[0]:
                mesh = model.mesh(model.geom_dataid[geom])
                turn = Rotation.from_quat(model.geom_quat[geom], scalar_first=True)
                vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
                faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]]
                vertices = turn.apply(vertices) + model.geom_pos[geom]
                parts.append(trimesh.Trimesh(vertices, faces, process=False))
                bodies += [model.geom_bodyid[geom]] * len(faces)
        local, faces = trimesh.sample.sample_surface(trimesh.util.concatenate(parts), count, seed=0)
        return transformed(self.poses(joints)[:, np.array(bodies)[faces]], local)

    def _make_renderer(self, frames: int, size: tuple[int, int]) -> SceneRenderer:
        config = RenderConfig(
            cameras={"origin": size},
            modalities=("depth", "segmentation", "normals"),
            groups=(VISUAL_GROUP,),
        )
        with wp.ScopedDevice("cpu"):
            return SceneRenderer(self._model, frames, config)

    def render(
        self, camera_from_body: np.ndarray, size: tuple[int, int], lens: np.ndarray, kind: LensModel
    ) -> Rendered:
        """Render (frames, bodies) poses. `lens` is the focal lengths and the centre, in images."""
        drawer = self._renderer(len(camera_from_body), size)
        drawer.scene.views.lens.fill_(wp.vec4(*lens))
        drawer.renderer = RENDERERS["btrace"](
            drawer.scene, drawer.buffers.targets, lens_models=[kind]
        )
        flat = camera_from_body.reshape(-1, 4, 4)
        rows = np.hstack([flat[:, :3, 3], Rotation.from_matrix(flat[:, :3, :3]).as_quat()])
        rows = rows.reshape(len(camera_from_body), -1, 7)
        rows[:, 0] = (0, 0, 0, 0, 0, 0, 1)  # the camera is on that body
        drawer.draw(wp.array(rows, dtype=wp.transform, device="cpu"), SeedState())
        images = drawer.buffers.targets[0]
        geoms, depth = (images[name].numpy()[..., 0] for name in ("segmentation", "depth"))
        normals = images["normals"].numpy().copy()
        return Rendered(self._body[geoms], self._is_printed[geoms], depth.copy(), normals)


def transformed(poses: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply (..., 4, 4) poses to (..., 3) points."""
    return np.einsum("...ij,...j->...i", poses[..., :3, :3], points) + poses[..., :3, 3]
