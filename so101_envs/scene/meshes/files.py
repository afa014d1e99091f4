"""Reading STL, OBJ and GLB files, and telling when one has been cut short."""

import io
import json
import re
from pathlib import Path

import numpy as np

from so101_envs.scene.meshes.solids import has_holes, welded
from so101_envs.scene.meshes.surfaces import Companions, Surface, surfaces_of

MAX_FILE_BYTES, MAX_TRIANGLES = 2**28, 2_000_000
_STL_HEADER, _STL_TRIANGLE = 84, 50  # in bytes
_MOST_UNUSED = 0.02  # of the vertices of an OBJ that has holes
_UNREAD_EXTENSIONS = ("EXT_meshopt_compression", "KHR_meshopt_compression")
_UNREAD_LOOKS = ("KHR_texture_basisu", "KHR_texture_transform")


def read_surfaces(path: Path, by_object: bool = False) -> list[Surface]:
    """Read a file, in its own frame and units. Raises ValueError if it is damaged or too large.

    With `by_object`, an OBJ's objects and groups stay apart.
    """
    import trimesh

    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"the mesh {path} is over {MAX_FILE_BYTES >> 20} MiB; simplify it")
    data, kind, companions = path.read_bytes(), path.suffix.lower()[1:], Companions(path)
    if kind == "stl":
        _check_stl(path, data)
    try:
        if kind == "glb":
            companions.lost += _check_glb(data)
        options = {"process": False, "split_objects": by_object, "split_groups": by_object}
        scene = trimesh.load_scene(io.BytesIO(data), kind, resolver=companions, **options)
        surfaces = []
        for node in scene.graph.nodes_geometry:
            transform, name = scene.graph[node]
            if isinstance(part := scene.geometry[name], trimesh.Trimesh) and len(part.faces):
                surfaces += [_moved(each, transform) for each in surfaces_of(part, kind == "glb")]
    except Exception as error:  # trimesh's readers raise whatever their parsing runs into
        raise ValueError(f"cannot read the mesh {path}, which may be cut short: {error}") from error
    check_triangles(path, sum(len(surface.faces) for surface in surfaces))
    if not all(np.isfinite(surface.vertices).all() for surface in surfaces):
        raise ValueError(f"the mesh {path} is damaged: a vertex is NaN or infinite")
    if kind == "obj":
        _check_obj(path, data, surfaces)
    companions.warn_of_losses(data)
    return surfaces


def check_triangles(path: Path, count: int) -> None:
    if not 0 < count <= MAX_TRIANGLES:
        raise ValueError(
            f"the mesh {path} has {count:,} triangles, and needs from 1 to {MAX_TRIANGLES:,}"
            + ("; simplify it" if count else "; it may be damaged or cut short")
        )


def _moved(surface: Surface, transform: np.ndarray) -> Surface:
    vertices = surface.vertices @ transform[:3, :3].T + transform[:3, 3]
    faces = surface.faces[:, :: 1 if np.linalg.det(transform) > 0 else -1]
    return Surface(vertices, np.array(faces), surface.color, surface.image, surface.uvs)


def _check_stl(path: Path, data: bytes) -> None:
    count = int.from_bytes(data[_STL_HEADER - 4 : _STL_HEADER], "little")
    if len(data) == _STL_HEADER + _STL_TRIANGLE * count:
        check_triangles(path, count)
        return
    text = data.lower()
    if b"facet" in text[max(text.rfind(b"endsolid"), 0) :].partition(b"\n")[2]:
        raise ValueError(f"the mesh {path} is cut short: its last solid has no end")


def _check_glb(data: bytes) -> list[str]:
    """List what will be lost of its looks. Raises ValueError if more would be."""
    if len(data) < (whole := int.from_bytes(data[8:12], "little")) and data.startswith(b"glTF"):
        raise ValueError(f"it has {len(data):,} of its {whole:,} bytes")
    header = json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")])
    used = header.get("extensionsUsed", ())
    for name in set(_UNREAD_EXTENSIONS).intersection(header.get("extensionsRequired", ())):
        raise ValueError(f"it needs {name}; export it with Draco, or with no compression")
    return [f"{name} is not read" for name in _UNREAD_LOOKS if name in used]


def _check_obj(path: Path, data: bytes, surfaces: list[Surface]) -> None:
    """An OBJ has no mark at its end. What is cut from it leaves holes, or vertices of no face."""
    after_faces = data[max(data.rfind(b"\nf "), data.rfind(b"\nf\t")) :]
    vertices, faces = welded(surfaces)
    if re.search(rb"\nv[tn]?\s", after_faces) and not re.search(rb"\n[lp]\s", after_faces):
        raise ValueError(f"the mesh {path} is cut short: it ends with vertices that have no face")
    if not has_holes(faces):
        return
    listed = len(set(re.findall(rb"^v[ \t]+(.*\S)", data, re.MULTILINE)))
    unused = listed - len(vertices)
    if unused > _MOST_UNUSED * listed or not data.endswith((b"\n", b"\r")):
        sign = f"{unused} vertices of no face" if unused > 0 else "no end to its last line"
        raise ValueError(
            f"the mesh {path} seems to be cut short: it has holes, and {sign}. If it is whole, "
            "export it again with no loose vertices"
        )
