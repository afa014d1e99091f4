"""A MuJoCo model's materials, textures, lights and lenses, in the renderer's terms."""

import dataclasses
from collections.abc import Collection
from typing import Any

import mujoco
import numpy as np

from so101_envs.rendering.geoms import ENDLESS_PLANE_M, MESHES, geom_texture
from so101_envs.scene.cameras import crop_of
from so101_envs.scene.colors import geom_rgba
from so101_renderers import LensModel, Light, Material, fovy_lens

_G = mujoco.mjtGeom
_KTX = b"\xabKTX"  # MuJoCo keeps such a file's bytes as they are
_LIGHT_KINDS = {
    mujoco.mjtLightType.mjLIGHT_DIRECTIONAL: "directional",
    mujoco.mjtLightType.mjLIGHT_POINT: "point",
    mujoco.mjtLightType.mjLIGHT_SPOT: "spot",
}
_LEVELS = np.arange(256) / 255
_LINEAR_FROM_SRGB = np.rint(
    255 * np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)
).astype(np.uint8)
# MuJoCo's light for a model that has none.
_LAST_RESORT = Light(kind="headlight", ambient=(0.3,) * 3, diffuse=(0,) * 3, specular=(0,) * 3)


def materials_and_textures(
    model: mujoco.MjModel, geoms: list[int], translucent: Collection[int]
) -> tuple[list[Material], list[np.ndarray]]:
    """A material for every geom id, and the textures that the given geoms wear."""
    used = sorted({geom_texture(model, geom) for geom in geoms} - {-1})
    materials = [_material(model, geom, used) for geom in range(model.ngeom)]
    for geom in translucent:
        materials[geom] = dataclasses.replace(materials[geom], alpha=geom_rgba(model, geom)[3])
    return materials, [_image(model, texture) for texture in used]


def _material(model: mujoco.MjModel, geom: int, textures: list[int]) -> Material:
    color, material = tuple(geom_rgba(model, geom)[:3]), model.geom_matid[geom]
    if material < 0:
        return Material(color=color, specular=0.5, shininess=64.0)
    texture = geom_texture(model, geom)
    is_cube = texture >= 0 and model.tex_type[texture] != mujoco.mjtTexture.mjTEXTURE_2D
    return Material(
        color=color,
        specular=model.mat_specular[material],
        shininess=128 * model.mat_shininess[material],
        emission=model.mat_emission[material],
        texture=textures.index(texture) if texture in textures else -1,
        **(_cube_mapping if is_cube else _flat_mapping)(model, geom),
    )


def _flat_mapping(model: mujoco.MjModel, geom: int) -> dict[str, Any]:
    material, kind = model.geom_matid[geom], _G(model.geom_type[geom])
    repeat, per_metre = (
        np.array(model.mat_texrepeat[material]),
        bool(model.mat_texuniform[material]),
    )
    # MuJoCo centres an endless plane's texture on its origin, and repeats it by the metre.
    endless = (kind == _G.mjGEOM_PLANE) & (model.geom_size[geom, :2] == 0)
    offset = np.where(endless, (-0.5 - 0.5 * ENDLESS_PLANE_M * repeat) % 1, 0.0)
    if not per_metre:
        repeat[endless] *= ENDLESS_PLANE_M
    elif kind in MESHES and model.mesh_texcoordadr[model.geom_dataid[geom]] >= 0:
        repeat *= model.geom_size[geom, :2]
    return {"repeat": tuple(repeat), "offset": tuple(offset), "per_metre": per_metre}


def _cube_mapping(model: mujoco.MjModel, geom: int) -> dict[str, Any]:
    uniform = bool(model.mat_texuniform[model.geom_matid[geom]])
    if _G(model.geom_type[geom]) not in (*MESHES, _G.mjGEOM_PLANE, _G.mjGEOM_HFIELD):
        return {"per_metre": uniform}
    # MuJoCo has these shapes in metres already, and `texuniform` scales them once more.
    size = model.geom_size[geom]
    stretch = size[:2] / size[2] if uniform and size.all() else (1.0, 1.0)
    return {"per_metre": True, "stretch": tuple(stretch)}


def _image(model: mujoco.MjModel, texture: int) -> np.ndarray:
    height, width = model.tex_height[texture], model.tex_width[texture]
    channels = model.tex_nchannel[texture]
    data = model.tex_data[model.tex_adr[texture] :][: height * width * channels]
    image = data.reshape(height, width, channels)[..., [0, 1, 2] if channels >= 3 else [0, 0, 0]]
    if model.tex_type[texture] != mujoco.mjtTexture.mjTEXTURE_2D:  # MuJoCo never decodes a cube
        return np.broadcast_to(image.reshape(-1, width, width, 3), (6, width, width, 3))
    is_srgb = model.tex_colorspace[texture] == mujoco.mjtColorSpace.mjCOLORSPACE_SRGB
    return _LINEAR_FROM_SRGB[image] if is_srgb else image


def skies(model: mujoco.MjModel) -> list[np.ndarray]:
    return [_image(model, texture) for texture in _skybox(model)]


def _skybox(model: mujoco.MjModel) -> list[int]:
    return np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)[:1].tolist()


def lights(model: mujoco.MjModel) -> list[Light]:
    """The active lights in the order of their ids, posed as at `qpos0`; then the headlight."""
    found = [
        Light(
            kind=_LIGHT_KINDS[mujoco.mjtLightType(model.light_type[light])],
            position=tuple(model.light_pos[light]),
            direction=tuple(model.light_dir[light]),
            ambient=tuple(model.light_ambient[light]),
            diffuse=tuple(model.light_diffuse[light]),
            specular=tuple(model.light_specular[light]),
            attenuation=tuple(model.light_attenuation[light]),
            cutoff_deg=model.light_cutoff[light],
            exponent=model.light_exponent[light],
            casts_shadow=bool(model.light_castshadow[light]),
        )
        for light in np.flatnonzero(model.light_active)
    ]
    head = model.vis.headlight
    if head.active:
        ambient, diffuse, specular = map(tuple, (head.ambient, head.diffuse, head.specular))
        found.append(Light(kind="headlight", ambient=ambient, diffuse=diffuse, specular=specular))
    return found or [_LAST_RESORT]


def lens(model: mujoco.MjModel, camera: int, size: tuple[int, int]) -> tuple[float, ...]:
    """Return the view's lens for images of (height, width)."""
    sensor = model.cam_sensorsize[camera]
    if model.cam_projection[camera] == mujoco.mjtProjection.mjPROJ_ORTHOGRAPHIC:
        return 0.0, 1 / model.cam_fovy[camera], 0.5, 0.5
    if not sensor.all():
        return fovy_lens(model.cam_fovy[camera])
    focal, principal = model.cam_intrinsic[camera].reshape(2, 2) / sensor
    centre, crop = 0.5 - principal, crop_of(model, model.camera(camera).name, size)
    if crop and (model.cam_resolution[camera] != crop[1][2:]).any():  # the model has it uncropped
        corner, share = np.reshape(crop[1], (2, 2)) / model.cam_resolution[camera]
        focal, centre = focal / share, (centre - corner) / share
    return (*focal, *centre)


def lens_model(model: mujoco.MjModel, camera: int) -> LensModel:
    kind = mujoco.mjtProjection(model.cam_projection[camera]).name.removeprefix("mjPROJ_").lower()
    # MuJoCo ignores the coefficients that a fisheye has no use for.
    return LensModel(kind, model.cam_distortion[camera, : 4 if kind == "fisheye" else None])


def undrawable(model: mujoco.MjModel, geoms: list[int]) -> list[str]:
    """The names of what the renderer would get wrong."""
    found = []
    for texture in sorted({geom_texture(model, g) for g in geoms} - {-1}) + _skybox(model):
        name, start = model.tex(texture).name or texture, model.tex_adr[texture]
        if start < 0:
            found.append(f'the texture {name!r}, which is by reference (give it embed="true")')
        elif model.tex_data[start : start + len(_KTX)].tobytes() == _KTX:
            found.append(f"the KTX texture {name!r}")
    for light in np.flatnonzero(model.light_active):
        if mujoco.mjtLightType(model.light_type[light]) not in _LIGHT_KINDS:
            found.append(f"the image light {model.light(light).name or light!r}")
    return found + [name for name, count in (("flex", model.nflex), ("skin", model.nskin)) if count]
