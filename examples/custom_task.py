"""A task of your own, in Warp: stand a block on a coaster. Commands take `--task FILE:TASK`."""

import gymnasium as gym
import warp as wp

import so101_envs
from so101_envs import objects, tasks

BLOCK, COASTER = range(2)  # in the order of `objects` below


@wp.struct
class Observation:
    block: tasks.ObjectState
    block_to_coaster: wp.vec3


@wp.struct
class Success:
    distance_m: tasks.Condition
    block_speed_m_s: tasks.Condition
    let_go: tasks.Condition


@wp.func
def to_coaster(world: tasks.World) -> wp.vec3:
    base = tasks.flat(tasks.position(world, BLOCK)) + tasks.UP * tasks.bottom(world, BLOCK)
    return tasks.cavity(world, COASTER).floor - base


@wp.func
def observe(world: tasks.World) -> Observation:
    return Observation(tasks.object_state(world, BLOCK), to_coaster(world))


@wp.func
def success(world: tasks.World) -> Success:
    near = tasks.at_most(wp.length(to_coaster(world)), 0.015)
    let_go = tasks.is_true(not tasks.touching(world, tasks.ARM, BLOCK))
    return Success(near, tasks.at_rest(world, BLOCK), let_go)


@wp.func
def reward(world: tasks.World) -> float:
    distance = success(world).distance_m
    progress = tasks.placing_progress(world, BLOCK, COASTER, distance.value, tasks.holds(distance))
    return tasks.reward_for(world, progress)


@wp.func
def expert(world: tasks.World) -> tasks.Command:
    if tasks.is_held(world, BLOCK):
        return tasks.carry(world, BLOCK, tasks.cavity(world, COASTER).floor, 0.005)
    if tasks.holds(success(world).distance_m):
        return tasks.release(world, BLOCK)
    return tasks.pick(world, BLOCK)


TASK = tasks.Task(
    name="examples/Coaster-v0",
    instruction="Stand the block on the coaster.",
    objects={
        "block": objects.Box((0.03, 0.02, 0.04), color="crimson"),
        "coaster": objects.Box((0.07, 0.07, 0.005), color="navy", fixed=True),
    },
    contacts=[("pads", "block"), ("arm", "block"), ("arm", "coaster")],
    reset=tasks.spawn,
    observe=observe,
    success=success,
    reward=reward,
    expert=expert,
)
tasks.register(TASK)

if __name__ == "__main__":
    envs = gym.make_vec(TASK.name, num_envs=16, terminate_on_success=False)
    policy, _ = so101_envs.Expert(envs), envs.reset(seed=0)
    infos = [envs.step(policy.act())[4] for _ in range(250)]
    print(f"{infos[-1]['is_success'].sum()} of 16 blocks are on their coasters")
