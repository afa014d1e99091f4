"""The keywords on which a scene depends, besides its objects."""

import dataclasses
import os
from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, PlainValidator

from so101_envs._support.checked import ONE_OR_MORE, Interval, checked, field_names, within
from so101_envs._support.messages import one_of
from so101_envs.camera import Camera, from_entries
from so101_envs.robots.profiles import ROBOTS, Desk, Robot
from so101_envs.robots.servos import IDEAL, ServoModel, servo_named
from so101_envs.scene.timing import CONTROL_HZ, MAX_CONTROL_HZ, MIN_CONTROL_HZ

BUILTIN_CAMERAS = ("front", "wrist")
MOST_OFFSET_RAD = 0.2


def _text_of_path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _camera(value: Any) -> str | Camera:
    if isinstance(value, dict):
        return from_entries(value)
    if isinstance(value, os.PathLike) or is_camera_file(value):
        return Camera.load(value)
    if not isinstance(value, str | Camera):
        raise ValueError(f"must be names, files or Camera objects, not {value!r}")
    return value


def is_camera_file(value: Any) -> bool:
    return isinstance(value, str) and value.lower().endswith(".toml")


_Servo = Annotated[ServoModel | str, PlainValidator(lambda value: servo_named(value) or IDEAL)]
_WHOLE_IF_IT_IS = AfterValidator(lambda rate: int(rate) if rate.is_integer() else rate)
_Angle = Annotated[float, within(-3.5, 3.5)]


@checked
class SceneConfig:
    """The arm, its cameras and its desk. Where a keyword is None, the robot's profile decides."""

    has_flags = True
    _: KW_ONLY
    robot: Literal["so101", "rebot"] = "so101"
    """The arm."""
    model: Annotated[str, BeforeValidator(_text_of_path)] = "builtin"
    """The arm's model: builtin, cad, menagerie, or the path of an MJCF."""
    servo: _Servo | None = None
    """sts3215, sts3215_12v, ideal, or a file from identify. The SO-101's default is sts3215."""
    control_hz: Annotated[float, within(MIN_CONTROL_HZ, MAX_CONTROL_HZ), _WHOLE_IF_IT_IS] = (
        CONTROL_HZ
    )
    """Control steps in a second, from 10 to 100."""
    joint_limits_rad: tuple[Interval[_Angle], ...] | None = None
    """The low and the high limit of each servo, in place of the model's."""
    cameras: Annotated[
        tuple[Annotated[str | Camera, PlainValidator(_camera)], ...], ONE_OR_MORE
    ] = ()
    """Names, such as front and wrist or those of a setup file's cameras; or cameras' files."""
    home_rad: tuple[_Angle, ...] | None = None
    """Each servo's position at the start of an episode."""
    zero_offsets_rad: (
        tuple[Annotated[float, within(-MOST_OFFSET_RAD, MOST_OFFSET_RAD)], ...] | None
    ) = None
    """How much more each servo reads than its joint's true position."""
    table_height_m: Annotated[float, within(-1, 0.1)] = 0.0
    """The height of the table's top, from the underside of the arm's base."""
    table_x_m: Interval[Annotated[float, within(-5, 5)]] | None = None
    """Where the table's back and front edges are, ahead of the base."""
    table_y_m: Interval[Annotated[float, within(-5, 5)]] | None = None
    """Where the table's right and left edges are, to the left of the base."""
    spawn_distance_m: Interval[Annotated[float, within(0, 1)]] | None = None
    """The least and the greatest distance from the base at which objects start."""
    spawn_bearing_rad: Interval[_Angle] | None = None
    """The least and the greatest angle at which they start, to the left of straight ahead."""

    def __post_init__(self) -> None:
        servos = self.profile.servos
        for keyword in ("home_rad", "zero_offsets_rad", "joint_limits_rad"):
            given = getattr(self, keyword)
            if given is not None and len(given) != len(servos):
                raise ValueError(
                    f"{keyword} has {len(given)} entries, and needs one for each of "
                    f"{', '.join(servos)}"
                )
        if self.servo_model is not None and self.profile.servo == IDEAL:
            raise ValueError(
                f"robot={self.robot!r} has no model of its servos, so servo must be 'ideal'"
            )
        if not len(self.desk.spawn_spots()):
            raise ValueError(
                "no part of the spawn area is on the table; check table_x_m, table_y_m, "
                "spawn_distance_m and spawn_bearing_rad"
            )
        # Another model may bring cameras of its own, which are checked once it is read.
        for camera in self.cameras if self.model in ("builtin", "cad") else ():
            if isinstance(camera, str):
                one_of("camera", camera, BUILTIN_CAMERAS)

    @property
    def profile(self) -> Robot:
        return ROBOTS[self.robot]

    @property
    def servo_model(self) -> ServoModel | None:
        """The servo's parameters, or None if the MJCF's own actuators are kept."""
        return servo_named(self.servo or self.profile.servo)

    @property
    def desk(self) -> Desk:
        given = {name: getattr(self, name) for name in field_names(Desk)}
        given = {name: value for name, value in given.items() if value is not None}
        return dataclasses.replace(self.profile.desk, **given)

    @property
    def camera_names(self) -> tuple[str, ...]:
        return tuple(c.name if isinstance(c, Camera) else c for c in self.cameras)
