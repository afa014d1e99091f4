"""The names by which users know a model's geoms, cameras and bodies."""

import mujoco


def geom_names(model: mujoco.MjModel) -> tuple[str, ...]:
    """A name for each geom id: the geom's own, or its body's and its number."""
    return tuple(
        model.geom(geom).name or f"{model.body(model.geom_bodyid[geom]).name}/{geom}"
        for geom in range(model.ngeom)
    )


def camera_names(model: mujoco.MjModel) -> list[str]:
    return [name for camera in range(model.ncam) if (name := model.camera(camera).name)]


def body_names(model: mujoco.MjModel) -> list[str]:
    return [name for body in range(model.nbody) if (name := model.body(body).name)]
