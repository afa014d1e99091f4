"""The state vector, and the part of it that the real arm can measure."""

import warp as wp

from so101_envs.control.params import Cube, EnvParams, centre, locate_hand
from so101_envs.control.servos import encoder_offset, read_encoder
from so101_envs.control.worlds import Worlds
from so101_envs.physics.backend import zeroed
from so101_envs.physics.kinematics import read_vec3
from so101_envs.randomization.parameters import cube_edges
from so101_envs.scene.constants import SETTLED_STEPS
from so101_envs.tasks.success import is_success, stack_error

PROPRIO_PARTS = ("joint_pos", "joint_target")


@wp.struct
class Readings:
    """The observed vectors, and the entries of `info` that describe a state."""

    state: wp.array2d[float]
    proprio: wp.array2d[float]  # the first columns of state
    is_success: wp.array[bool]
    xy_err: wp.array[float]
    dz: wp.array[float]


def state_layout(servos: int) -> dict[str, slice]:
    """Each part's slice of the state vector, in the order in which `observe_world` writes."""
    cube = {"pos": 3, "quat": 4, "linvel": 3, "angvel": 3}
    widths = {
        **dict.fromkeys((*PROPRIO_PARTS, "joint_vel"), servos),
        **dict.fromkeys(("grasp_pos", "grasp_approach", "grasp_opening"), 3),
        **{f"{colour}_{part}": n for colour in ("red", "blue") for part, n in cube.items()},
        "grasp_to_red": 3,
        "red_to_blue": 3,
        "settled": 1,
    }
    layout, start = {}, 0
    for name, width in widths.items():
        layout[name] = slice(start, start + width)
        start += width
    return layout


def make_readings(servos: int, worlds: int) -> Readings:
    layout = state_layout(servos)
    readings = zeroed(Readings, worlds)
    readings.state = wp.zeros((worlds, max(part.stop for part in layout.values())), dtype=float)
    readings.proprio = wp.zeros((worlds, layout[PROPRIO_PARTS[-1]].stop), dtype=float)
    return readings


@wp.func
def _put(row: wp.array[float], at: int, vector: wp.vec3) -> int:
    for i in range(3):
        row[at + i] = vector[i]
    return at + 3


@wp.func
def _put_cube(
    row: wp.array[float],
    start: int,
    cube: Cube,
    poses: wp.array[wp.transform],
    qvel: wp.array[wp.float64],
) -> int:
    turn = wp.transform_get_rotation(poses[cube.body])
    sign = wp.where(turn[3] < 0.0, -1.0, 1.0)
    at = _put(row, start, centre(cube, poses))
    row[at] = sign * turn[3]
    at = _put(row, at + 1, sign * wp.vec3(turn[0], turn[1], turn[2]))
    at = _put(row, at, read_vec3(qvel, cube.dofadr))
    return _put(row, at, wp.quat_rotate(turn, read_vec3(qvel, cube.dofadr + 3)))


@wp.func
def observe_world(
    params: EnvParams, worlds: Worlds, poses: wp.array[wp.transform], world: int, out: Readings
) -> None:
    motion, row = worlds.motion, out.state[world]
    count = params.servos.shape[0]
    for i in range(count):
        servo = params.servos[i]
        position = read_encoder(params, worlds, world, i)
        target = float(motion.ctrl[world, servo.actuator]) + encoder_offset(
            params, worlds, world, i
        )
        row[i] = position
        row[count + i] = target
        row[2 * count + i] = float(motion.qvel[world, servo.dofadr])
        out.proprio[world, i] = position
        out.proprio[world, count + i] = target
    hand = locate_hand(params, poses)
    at = _put(row, 3 * count, hand.point)
    at = _put(row, at, hand.approach)
    at = _put(row, at, hand.opening)
    at = _put_cube(row, at, params.red, poses, motion.qvel[world])
    at = _put_cube(row, at, params.blue, poses, motion.qvel[world])
    at = _put(row, at, centre(params.red, poses) - hand.point)
    at = _put(row, at, centre(params.blue, poses) - centre(params.red, poses))
    row[at] = float(worlds.settled[world]) / float(SETTLED_STEPS)

    error = stack_error(params, poses)
    edges = cube_edges(worlds.physics[world])
    out.is_success[world] = is_success(params, poses, edges, worlds.settled[world])
    out.xy_err[world] = error[0]
    out.dz[world] = error[1]
