"""A mesh file as surfaces to draw and convex hulls to collide."""

import io
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from so101_envs._support.progress import waiting
from so101_envs.objects import LARGEST_M, SMALLEST_M, THINNEST_M, Mesh
from so101_envs.scene.decompose import SETTINGS, decompose
from so101_renderers.geometry.cache import cached

MAX_FILE_BYTES, MAX_TRIANGLES = 2**28, 2_000_000
MAX_HULL_VERTICES = 64
_MAX_TEXTURE_SIDE = 1024
_CONVEX_SHARE = 0.95  # a mesh that fills this much of its hull collides as that hull
_Z_UP_FROM_Y_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])


@dataclass(frozen=True, eq=False)
class Surface:
    """Triangles with one material. `uvs` has a row for each vertex, from the image's top left."""

    vertices: np.ndarray
    faces: np.ndarray
    color: tuple[float, ...] | None = None
    image: np.ndarray | None = None
    uvs: np.ndarray | None = None


def load_mesh(mesh: Mesh) -> tuple[list[Surface], list[np.ndarray]]:
    """Read the file into the object's frame, and return its surfaces and each hull's corners.

    Raises ValueError for a file that cannot be read, or whose size cannot be meant.
    """
    import trimesh

    parts = _read(Path(mesh.path))
    points = np.concatenate([part.vertices for part in parts]) * mesh.scale
    turn = _Z_UP_FROM_Y_UP if mesh.up == "y" else np.eye(3)
    _check_size(mesh, np.ptp(points, axis=0))
    try:
        corners = points[ConvexHull(points).vertices] @ turn.T
    except QhullError as error:
        raise ValueError(f"the mesh {mesh.path} is flat, so it has no volume") from error
    squaring = _squaring_turn(corners)
    corners, turn = corners @ squaring.T, squaring @ turn
    middle = (corners.min(0) + corners.max(0)) / 2
    surfaces = [
        Surface(part.vertices * mesh.scale @ turn.T - middle, part.faces, **_looks(part.visual))
        for part in parts
    ]
    whole = trimesh.util.concatenate([trimesh.Trimesh(s.vertices, s.faces) for s in surfaces])
    whole.merge_vertices()
    if abs(abs(whole.volume) / ConvexHull(corners).volume - 1) < 1 - _CONVEX_SHARE:
        return surfaces, [corners - middle]
    return surfaces, _decompose(Path(mesh.path).name, whole.vertices, whole.faces)


def _read(path: Path) -> list[Any]:
    import trimesh

    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"the mesh {path} is over {MAX_FILE_BYTES >> 20} MiB; simplify it")
    try:
        scene = trimesh.load_scene(
            io.BytesIO(path.read_bytes()),
            path.suffix.lower()[1:],
            resolver=trimesh.resolvers.FilePathResolver(path),
        )
        parts = [p for p in scene.dump() if isinstance(p, trimesh.Trimesh) and len(p.faces)]
    except Exception as error:  # trimesh's readers raise whatever their parsing runs into
        raise ValueError(f"cannot read the mesh {path}: {error!r}") from error
    triangles = sum(len(part.faces) for part in parts)
    if not 0 < triangles <= MAX_TRIANGLES:
        raise ValueError(
            f"the mesh {path} has {triangles:,} triangles, and needs from 1 to {MAX_TRIANGLES:,}"
            + ("" if triangles else "; it may be damaged or cut short")
        )
    return parts


def _check_size(mesh: Mesh, extents: np.ndarray) -> None:
    longest = extents.max()
    measures = f"the mesh {mesh.path} measures {' by '.join(f'{x:.4g}' for x in extents)} m"
    if longest > LARGEST_M:
        raise ValueError(
            f"{measures}, and the most is {LARGEST_M:g} m. It is probably in millimetres: pass "
            "scale=0.001 (or 0.01 for centimetres, 0.0254 for inches)"
        )
    if longest < SMALLEST_M * (1 - 1e-6) or extents.min() < THINNEST_M:
        raise ValueError(
            f"{measures} at scale={mesh.scale:g}, and an object must be {SMALLEST_M:g} m long "
            f"and {THINNEST_M:g} m thick"
        )


def _squaring_turn(corners: np.ndarray) -> np.ndarray:
    """Find the turn about z that squares a mesh with its axes, along which it will be grasped."""
    import trimesh

    planar, sides = trimesh.bounds.oriented_bounds_2D(corners[:, :2])
    turn = np.eye(3)
    if np.prod(sides) < 0.95 * np.prod(np.ptp(corners[:, :2], axis=0)):
        turn[:2, :2] = planar[:2, :2]
    return turn


def _looks(visual: Any) -> dict[str, Any]:
    """The fields of a `Surface`, from trimesh's description. Vertex colours give their mean."""
    if visual.kind != "texture":
        rgba = visual.vertex_colors.mean(0) if visual.defined else None
        return {} if rgba is None else {"color": tuple(rgba[:3] / 255)}
    material = visual.material
    is_gltf = hasattr(material, "baseColorTexture")
    image = material.baseColorTexture if is_gltf else material.image
    tint = material.baseColorFactor if is_gltf else material.diffuse
    if image is None or visual.uv is None:
        return {} if tint is None else {"color": tuple(tint[:3] / 255)}
    image = image.convert("RGB")
    image.thumbnail((_MAX_TEXTURE_SIDE, _MAX_TEXTURE_SIDE))
    # Exporters leave an OBJ's diffuse colour grey beside its picture, and do not mean it as a tint.
    color = tuple(tint[:3] / 255) if is_gltf and tint is not None else (1.0, 1.0, 1.0)
    return {"color": color, "image": np.asarray(image), "uvs": visual.uv * (1, -1) + (0, 1)}


def _decompose(name: str, vertices: np.ndarray, faces: np.ndarray) -> list[np.ndarray]:
    def run() -> dict[str, np.ndarray]:
        try:
            with waiting(f"cutting {name} into convex pieces, once"):
                return decompose(vertices, faces)
        except ValueError as error:
            raise ValueError(f"cannot cut the mesh {name} into convex pieces: {error}") from error

    sources = ["coacd", version("coacd"), SETTINGS, np.asarray(vertices), np.asarray(faces)]
    hulls = cached(sources, run)
    # A piece may bulge past the mesh, which would then start sunk in the table.
    clipped = [hulls[key].clip(vertices.min(0), vertices.max(0)) for key in sorted(hulls)]
    return [
        corners for corners in clipped if np.linalg.matrix_rank(corners - corners[0], 1e-5) == 3
    ]
