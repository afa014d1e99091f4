"""A mesh's triangles by material, with the colours and textures that its file gives them."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image

_MAX_TEXTURE_SIDE = 1024
_VERTEX_COLORS = 16  # the renderer has one colour for a surface, so each makes another
_NO_MATERIAL = {b"None", b"(null)"}  # as Blender writes it
_WHITE = (1.0, 1.0, 1.0)
# What an MTL may have before a texture's name, as in "-s 1 1 1" or "-clamp on".
_MAP_OPTIONS = re.compile(r"(-[a-z]+(\s+(on|off|[rgbmlz]|[-+]?[\d.]+)(?=\s))+\s+)*")
_MAP_PLACEMENT = re.compile(r"-([so])((?:\s+[-+]?[\d.]+(?=\s))+)")


@dataclass(frozen=True, eq=False)
class Surface:
    """Triangles with one material. `uvs` has a row for each vertex, from the image's top left."""

    vertices: np.ndarray
    faces: np.ndarray
    color: tuple[float, ...] | None = None
    image: np.ndarray | None = None
    uvs: np.ndarray | None = None


class Companions:
    """Gives trimesh the files that a mesh names, wherever exporters leave them."""

    def __init__(self, mesh: Path) -> None:
        self._mesh, self._folder = mesh, mesh.parent
        self.lost: list[str] = []
        self._materials: set[bytes] | None = None

    def get(self, named: str) -> bytes:
        written = named[_MAP_OPTIONS.match(named).end() :]  # type: ignore[union-attr]
        path = PurePosixPath(written.strip('"').replace("\\", "/"))
        # A path from another machine is good from some folder on.
        tails = [path.parts[first:] for first in range(len(path.parts))]
        tails += [(folder, path.name) for folder in ("textures", "images", self._mesh.stem)]
        for folder in dict.fromkeys((self._folder, self._mesh.parent)):
            for tail in tails:
                if found := _in_any_case(folder, tail):
                    return self._read(found)
        self.lost.append(f"there is no {written}")
        raise FileNotFoundError(written)

    __getitem__ = get

    def _read(self, path: Path) -> bytes:
        if path.suffix.lower() == ".mtl":
            self._folder = path.parent  # its textures are named from there
            self._materials = _named("newmtl", path.read_bytes())
        elif path.suffix.lower() != ".bin":
            try:
                with Image.open(path) as image:
                    image.load()
            except (OSError, Image.DecompressionBombError) as error:
                self.lost.append(f"{path.name} cannot be read ({error})")
                raise FileNotFoundError(path) from error
        return path.read_bytes()

    def warn_of_losses(self, data: bytes) -> None:
        """Say what the mesh, whose file holds `data`, named and did not get."""
        if self._materials is not None:
            missing = sorted(_named("usemtl", data) - self._materials - _NO_MATERIAL)
            self.lost += [f"its MTL lacks {name.decode(errors='replace')}" for name in missing]
        if self.lost:
            causes = "; ".join(dict.fromkeys(self.lost))
            warnings.warn(f"the mesh {self._mesh} has lost colours: {causes}", stacklevel=2)


def _named(keyword: str, text: bytes) -> set[bytes]:
    return set(re.findall(keyword.encode() + rb"[ \t]+([^\r\n]*\S)", text))


def _in_any_case(folder: Path, parts: tuple[str, ...]) -> Path | None:
    for part in parts:
        if not (folder / part).exists() and folder.is_dir():
            alike = (entry.name for entry in folder.iterdir() if entry.name.lower() == part.lower())
            part = next(alike, part)
        folder = folder / part
    return folder if folder.is_file() else None


def surfaces_of(part: Any, is_gltf: bool) -> list[Surface]:
    """Convert one of trimesh's meshes. A glTF's colours are linear, but for its textures'."""
    visual, decode = part.visual, _srgb if is_gltf else np.asarray
    tint, colors = np.ones(3), None
    if visual.kind == "texture":
        material = visual.material
        image = material.baseColorTexture if is_gltf else material.image
        factor = material.baseColorFactor if is_gltf else material.kwargs.get("kd")
        if factor is not None:
            tint = np.resize(factor, 3) / (255 if is_gltf else 1)
        if image is not None and visual.uv is not None and (is_gltf or image.format):
            # Exporters leave an OBJ's colour grey beside its picture, and do not mean it as a tint.
            color = tuple(decode(tint)) if is_gltf else _WHITE
            return [Surface(part.vertices, part.faces, color, *_texture(image, visual.uv))]
        if (colors := visual.vertex_attributes.get("color")) is None:
            own = tuple(decode(tint).clip(0, 1)) if is_gltf or factor is not None else None
            return [Surface(part.vertices, part.faces, own)]
    elif visual.defined:
        colors = visual.vertex_colors
    if colors is None:
        return [Surface(part.vertices, part.faces)]
    colors = np.asarray(colors)[:, :3]
    full = np.iinfo(colors.dtype).max if colors.dtype.kind in "iu" else 1
    return _by_color(part.vertices, part.faces, decode(tint * colors / full))


def _texture(image: Image.Image, uvs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    for option, numbers in _MAP_PLACEMENT.findall(image.info.get("file_path", "")):
        default = float(option == "s")
        amounts = [*map(float, numbers.split()), default][:2]
        uvs = uvs * amounts if option == "s" else uvs + amounts
    return shrunk(image), uvs * (1, -1) + (0, 1)


def shrunk(image: Image.Image) -> np.ndarray:
    image = image.convert("RGB")
    image.thumbnail((_MAX_TEXTURE_SIDE, _MAX_TEXTURE_SIDE))
    return np.asarray(image)


def _by_color(vertices: np.ndarray, faces: np.ndarray, colors: np.ndarray) -> list[Surface]:
    """Give each triangle the nearest of a few colours to its corners' mean."""
    means = np.round(255 * colors[faces].mean(axis=1).clip(0, 1)).astype(np.uint8)
    indexed = Image.fromarray(means[None]).quantize(_VERTEX_COLORS, Image.Quantize.MAXCOVERAGE)
    indices, surfaces = np.asarray(indexed)[0], []
    for index in np.unique(indices):
        used, own = np.unique(faces[indices == index], return_inverse=True)
        color = tuple(means[indices == index].mean(axis=0) / 255)
        surfaces.append(Surface(vertices[used], own.reshape(-1, 3), color))
    return surfaces


def _srgb(linear: np.ndarray) -> np.ndarray:
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
