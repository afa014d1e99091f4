"""Where the cameras stand and look. A thread takes a row of views, whose tag is its camera."""

from collections.abc import Callable
from typing import Any

import warp as wp

from so101_envs._support.messages import one_of
from so101_envs.randomization import optics
from so101_envs.randomization.visual.plan import Plan, Stage, spans_of, triple
from so101_envs.scene.cameras import looking_at
from so101_envs.scene.naming import body_names
from so101_renderers.blink import Views

wp.set_module_options({"enable_backward": False})

_UP = wp.vec3(0.0, 0.0, 1.0)


@wp.func
def _column(views: Views, columns: wp.array[int], row: int) -> int:
    if views.world[row] < 0:
        return -1
    return columns[views.tag[row]]


@wp.kernel
def _jitter(views: Views, columns: wp.array[int], values: wp.array2d[float]) -> None:
    row = wp.tid()
    at = _column(views, columns, row)
    if at >= 0:
        drawn = values[views.world[row]]
        turn = triple(drawn, at + 3) * wp.radians(1.0)
        move = wp.transform(triple(drawn, at), wp.quat_rpy(turn[0], turn[1], turn[2]))
        views.pose[row] = views.pose[row] * move


@wp.kernel
def _orbit(
    views: Views, columns: wp.array[int], values: wp.array2d[float], centre: wp.vec3
) -> None:
    row = wp.tid()
    at = _column(views, columns, row)
    if at >= 0:
        drawn, pose = triple(values[views.world[row]], at), views.pose[row]
        arm = wp.transform_get_translation(pose) - centre
        hinge = wp.cross(arm, _UP)
        if wp.length_sq(hinge) < 1e-12:  # straight above the centre
            hinge = -wp.transform_vector(pose, wp.vec3(1.0, 0.0, 0.0))
        rise = wp.quat_from_axis_angle(wp.normalize(hinge), wp.radians(drawn[1]))
        turn = wp.quat_from_axis_angle(_UP, wp.radians(drawn[0])) * rise
        position = centre + drawn[2] * wp.quat_rotate(turn, arm)
        views.pose[row] = wp.transform(position, turn * wp.transform_get_rotation(pose))


@wp.kernel
def _look_at(
    views: Views,
    columns: wp.array[int],
    values: wp.array2d[float],
    poses: wp.array2d[wp.transform],
    body: int,
    point: wp.vec3,
) -> None:
    row = wp.tid()
    at = _column(views, columns, row)
    if at >= 0:
        world = views.world[row]
        target = wp.transform_point(poses[world, body], point) + triple(values[world], at)
        views.pose[row] = looking_at(wp.transform_get_translation(views.pose[row]), target)


@wp.kernel
def _widen(views: Views, columns: wp.array[int], values: wp.array2d[float]) -> None:
    row = wp.tid()
    at = _column(views, columns, row)
    if at >= 0:
        lens = views.lens[row]
        fovy = 2.0 * wp.degrees(wp.atan(0.5 / lens[1])) + values[views.world[row], at]
        fy = 0.5 / wp.tan(0.5 * wp.radians(wp.clamp(fovy, 1.0, 179.0)))
        views.lens[row] = wp.vec4(lens[0] * fy / lens[1], fy, lens[2], lens[3])


def _launch(stage: Stage, kernel: wp.Kernel, columns: wp.array, *more: object) -> None:
    views = stage.scene.views
    wp.launch(kernel, len(views.world), [views, columns, stage.values, *more])


def _plan_jitter(plan: Plan, label: str, component: optics.CameraJitter) -> None:
    columns = plan.draw_for_cameras(label, component, shift_m=3, turn_deg=3)
    plan.steps.append(lambda stage: _launch(stage, _jitter, columns))


def _plan_orbit(plan: Plan, label: str, component: optics.CameraOrbit) -> None:
    columns, centre = plan.draw_for_cameras(label, component), plan.place(component.centre)
    plan.steps.append(lambda stage: _launch(stage, _orbit, columns, centre))


def _plan_look_at(plan: Plan, label: str, component: optics.LookAt) -> None:
    body, point = 0, plan.place(None)
    if component.body is not None:
        one_of(f"name in {label}.body:", component.body, body_names(plan.model))
        body, point = plan.model.body(component.body).id, wp.vec3()
    columns = plan.draw_for_cameras(label, component, miss_m=3)
    plan.steps.append(lambda stage: _launch(stage, _look_at, columns, stage.poses, body, point))


def _plan_field_of_view(plan: Plan, label: str, component: optics.FieldOfView) -> None:
    columns = plan.draw_for_cameras(label, component)
    plan.steps.append(lambda stage: _launch(stage, _widen, columns))


def _plan_delay(plan: Plan, label: str, component: optics.CameraDelay) -> None:
    """It is the environment that holds frames back. This only lets `drawn` report the values."""
    plan.draw(label, component, spans_of(component))


PLANNERS: dict[type, Callable[[Plan, str, Any], None]] = {
    optics.CameraDelay: _plan_delay,
    optics.CameraJitter: _plan_jitter,
    optics.CameraOrbit: _plan_orbit,
    optics.LookAt: _plan_look_at,
    optics.FieldOfView: _plan_field_of_view,
}
