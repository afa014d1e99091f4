"""The state vector: the arm's parts, the task's, any goal, and how far a success has settled."""

from collections.abc import Mapping, Sequence

import warp as wp

from so101_envs._support.messages import one_of
from so101_envs.control.params import Hand
from so101_envs.control.servos import encoder_offset, read_encoder
from so101_envs.env.step import all_hold, flag_mistake
from so101_envs.tasks.conditions import Condition
from so101_envs.tasks.goals import option_count
from so101_envs.tasks.scenes import Context, settled_share
from so101_envs.tasks.task import Task
from so101_envs.tasks.world import Mistake, option_of, report

PROPRIO_PARTS = ("joint_pos", "joint_target")
_OWN_INFO = ("is_success", "failed", "episode", "final_obs", "final_info")


@wp.struct
class Readings:
    """The observed vectors, and what `info` says of a state."""

    state: wp.array2d[float]
    proprio: wp.array2d[float]  # the first columns of state
    goal: wp.array2d[float]  # a 1 for the words of each part
    conditions: wp.array2d[Condition]
    is_success: wp.array[bool]
    info: wp.array2d[float]  # a row for each key, and a column for each world
    info_conditions: wp.array[int]  # which condition each key reports


class Layout:
    """What a task's functions return. Raises ValueError for a name that clashes or is unknown.

    Attributes:
        state: Each part's slice of the state vector.
        own: The slice that the task's parts take up.
        conditions: The names of its conditions.
        info: Those whose values go into `info`.
    """

    def __init__(
        self, task: Task, servos: int, widths: Mapping[str, int], conditions: Sequence[str]
    ) -> None:
        info, goal = task.info, {f"goal_{part}": len(x) for part, x in task.goal.items()}
        arm = dict.fromkeys((*PROPRIO_PARTS, "joint_vel"), servos)
        arm |= dict.fromkeys(("grasp_pos", "grasp_approach", "grasp_opening"), 3)
        for name in widths:
            if name in (*arm, *goal, "settled"):
                raise ValueError(f"observe returns {name!r}, which every observation has already")
        if not conditions:
            raise ValueError("success must return at least one condition")
        for name in info:
            one_of("condition in info:", name, conditions)
            if name in _OWN_INFO:
                raise ValueError(f"info names {name!r}, which is one of the environment's own keys")
        self.conditions, self.info = tuple(conditions), tuple(info)
        self.state, start = {}, 0
        for name, width in {**arm, **widths, **goal, "settled": 1}.items():
            self.state[name] = slice(start, start + width)
            start += width
        self.own = slice(sum(arm.values()), start - 1 - sum(goal.values()))

    def make_readings(self, worlds: int, said: int) -> Readings:
        """Make them on the current device. `said` is how many names the goal's parts can have."""
        readings = Readings()
        readings.state = wp.zeros((worlds, self.state["settled"].stop), dtype=float)
        readings.goal = wp.zeros((worlds, said), dtype=float)
        readings.proprio = wp.zeros((worlds, self.state[PROPRIO_PARTS[-1]].stop), dtype=float)
        readings.conditions = wp.zeros((worlds, len(self.conditions)), dtype=Condition)
        readings.is_success = wp.zeros(worlds, dtype=bool)
        readings.info = wp.zeros((len(self.info), worlds), dtype=float)
        readings.info_conditions = wp.array([*map(self.conditions.index, self.info)], dtype=int)
        return readings


@wp.func
def _write_goal(
    context: Context, world: int, state: wp.array[float], said: wp.array[float]
) -> None:
    """Mark each part's option at the end of the state, and its words for a pixel policy."""
    task, end = context.task, state.shape[0] - 1
    for i in range(said.shape[0]):
        said[i] = 0.0
    for part in range(task.goal_objects.shape[0] - 1, -1, -1):
        chosen, count = context.worlds.goal[world, part], option_count(task.goal_objects, part)
        end -= count
        for option in range(count):
            state[end + option] = wp.where(option == chosen, 1.0, 0.0)
        item, shown = task.goal_objects[part, chosen], int(0)
        if item >= 0:
            shown = option_of(task.objects[item], context.worlds.physics[world])
        said[task.names.columns[part, chosen, shown]] = 1.0


@wp.func
def _check_results(context: Context, world: int, conditions: wp.array[Condition]) -> None:
    notes, guard = context.task.notes[world], context.worlds.guard
    for i in range(guard.shape[1]):
        if not wp.isnan(guard[world, i]):
            guard[world, i] = wp.nan
            report(notes, wp.static(int(Mistake.UNDECLARED_MEMORY)), i, 0)
    for i in range(conditions.shape[0]):
        each = conditions[i]
        if wp.isnan(each.value) or wp.isnan(each.low) or wp.isnan(each.high):
            report(notes, wp.static(int(Mistake.BAD_CONDITION)), i, 0)
        elif each.low > each.high:
            report(notes, wp.static(int(Mistake.SWAPPED_LIMITS)), i, 0)


@wp.func
def complete_readings(
    context: Context, hand: Hand, world: int, out: Readings, status: wp.array[int]
) -> None:
    """Fill in all but the task's parts and its conditions, which must be there already."""
    params, worlds, row = context.params, context.worlds, out.state[world]
    count = params.servos.shape[0]
    for i in range(count):
        servo = params.servos[i]
        position = read_encoder(params, worlds, world, i)
        target = float(worlds.motion.ctrl[world, servo.actuator])
        target += encoder_offset(params, worlds, world, i)
        row[i] = position
        row[count + i] = target
        row[2 * count + i] = float(worlds.motion.qvel[world, servo.dofadr])
        out.proprio[world, i] = position
        out.proprio[world, count + i] = target
    for i in range(3):
        row[3 * count + i] = hand.point[i]
        row[3 * count + 3 + i] = hand.approach[i]
        row[3 * count + 6 + i] = hand.opening[i]
    settled = settled_share(context, world)
    row[row.shape[0] - 1] = settled
    _write_goal(context, world, row, out.goal[world])
    _check_results(context, world, out.conditions[world])
    for i in range(3 * count + 9, row.shape[0] - 1):
        if not wp.isfinite(row[i]):
            report(context.task.notes[world], wp.static(int(Mistake.BAD_OBSERVATION)), i, 0)
    # The conditions count again here, since a user may have set the objects elsewhere.
    out.is_success[world] = settled >= 1.0 and all_hold(context, world, out.conditions[world])
    for key in range(out.info_conditions.shape[0]):
        out.info[key, world] = out.conditions[world, out.info_conditions[key]].value
    flag_mistake(context, world, status)
