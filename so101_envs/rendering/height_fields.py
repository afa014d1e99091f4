"""A MuJoCo height field as a mesh."""

import mujoco
import numpy as np

from so101_renderers import Mesh


def height_field_mesh(model: mujoco.MjModel, field: int) -> Mesh:
    """Return its top, in the flat triangles that things collide with, and its walls and base."""
    rows, columns = model.hfield_nrow[field], model.hfield_ncol[field]
    half_x, half_y, top, depth = model.hfield_size[field]
    heights = top * model.hfield_data[model.hfield_adr[field] :][: rows * columns]
    heights = heights.reshape(rows, columns)
    xs, ys = np.linspace(-half_x, half_x, columns), np.linspace(-half_y, half_y, rows)
    surface = np.stack([*np.meshgrid(xs, ys), heights], axis=-1).reshape(-1, 3)

    grid = np.arange(rows * columns).reshape(rows, columns)
    cells = _triangles(grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1])
    rim = np.r_[grid[0, :-1], grid[:-1, -1], grid[-1, :0:-1], grid[:0:-1, 0]]  # anticlockwise
    foot = grid.size + np.arange(len(rim))
    vertices = np.r_[surface, surface[rim] * (1, 1, 0) - (0, 0, depth)]
    walls = _triangles(foot, np.roll(foot, -1), np.roll(rim, -1), rim)
    base = _triangles(*foot[np.cumsum([0, columns - 1, rows - 1, columns - 1])][::-1])
    faces = np.r_[cells, walls, base]
    normals = np.cross(*np.diff(vertices[faces], axis=1).swapaxes(0, 1))
    return Mesh(vertices, faces, np.repeat(normals[:, None], 3, axis=1))


def _triangles(*corners: np.ndarray) -> np.ndarray:
    """Split quadrilaterals, given by their four corners in order."""
    return np.stack(corners, axis=-1)[..., [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
