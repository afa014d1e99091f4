"""A user's own task: in Warp and in torch, and with each kind of mistake."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
import warp as wp
from gymnasium.utils.env_checker import check_env

import so101_envs
from helpers import assert_same, at, idle, make
from so101_envs import TaskError, objects, tasks
from so101_envs.env.transfer import to_numpy

POST, PUCK = range(2)  # the fixed one first, although it comes last in qpos


@wp.struct
class Observation:
    puck_pos: wp.vec3
    post_pos: wp.vec3
    memory: wp.vec2


@wp.struct
class Success:
    counted: tasks.Condition
    grounded: tasks.Condition


@wp.func
def reset(world: tasks.World):
    tasks.place(world, POST, tasks.random_spot(world, 0), tasks.uniform(world, 0, 0.0, 3.0))
    tasks.spawn(world)
    world.memory[1] = wp.floor(tasks.uniform(world, 1, 2.0, 14.0))


@wp.func
def observe(world: tasks.World) -> Observation:
    memory = wp.vec2(world.memory[0], world.memory[1])
    return Observation(tasks.position(world, PUCK), tasks.position(world, POST), memory)


@wp.func
def success(world: tasks.World) -> Success:
    counted = tasks.at_least(world.memory[0], world.memory[1])
    return Success(counted, tasks.is_true(tasks.touching(world, tasks.TABLE, PUCK)))


@wp.func
def reward(world: tasks.World) -> float:
    world.memory[0] += 1.0
    return world.settled - wp.length(world.hand.point - tasks.position(world, PUCK))


def torch_reset(worlds):
    worlds.place("post", worlds.random_spot(0), worlds.uniform(0, 0.0, 3.0))
    worlds.spawn()
    worlds.memory[:, 1] = worlds.uniform(1, 2.0, 14.0).floor()


def torch_observe(worlds):
    positions = {f"{name}_pos": worlds.position(name) for name in ("puck", "post")}
    return positions | {"memory": worlds.memory}


def torch_success(worlds):
    counted = (worlds.memory[:, 0], worlds.memory[:, 1], torch.inf)
    return {"counted": counted, "grounded": worlds.touching("table", "puck")}


def torch_reward(worlds):
    worlds.memory[:, 0] += 1
    return worlds.settled - (worlds.hand.point - worlds.position("puck")).norm(dim=1)


# Each world succeeds after a number of control steps of its own, so resets fall at odd times.
IN_WARP = tasks.Task(
    name="tests/Wait-v0",
    instruction="Watch the {puck}.",
    objects={"post": objects.Box(0.03, fixed=True), "puck": objects.Box((0.04, 0.04, 0.01))},
    contacts=[("puck", "table")],
    reset=reset,
    observe=observe,
    success=success,
    reward=reward,
    hold_s=0.04,
    memory=2,
    info=["counted"],
)
IN_TORCH = IN_WARP.replace(
    reset=torch_reset, observe=torch_observe, success=torch_success, reward=torch_reward
)


def made(task, worlds=4, **keywords):
    return make(worlds, tasks.register(task, max_episode_steps=6).name, **keywords)


def assert_close(ours, theirs):
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = (tuple(each[key] for key in ours) for each in (ours, theirs))
    if isinstance(ours, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_close(*pair)
    else:
        slack = 1 if to_numpy(ours).dtype == np.uint8 else 1e-4
        np.testing.assert_allclose(*(to_numpy(x).astype(float) for x in (ours, theirs)), atol=slack)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_torch_gives_what_warp_gives_through_every_kind_of_reset(backend, mode):
    keywords = {"autoreset_mode": mode, "action_repeat": 2, "output": "torch", **backend}
    keywords |= {"cameras": "front", "resolution": 8, "include_state": True}
    pair = [made(task, randomization="physics", **keywords) for task in (IN_WARP, IN_TORCH)]
    assert_close(*(env.reset(seed=5) for env in pair))
    endings = np.zeros(2)
    for actions in np.random.default_rng(0).uniform(-1, 1, (20, 4, 6)):
        with torch.inference_mode():
            results = [env.step(actions) for env in pair]
        assert_close(*results)
        ended = results[0][2] | results[0][3]
        endings += [int(flags.sum()) for flags in results[0][2:4]]
        if mode == "Disabled" and ended.any():
            assert_close(*(env.reset(options={"reset_mask": ended}) for env in pair))
    assert endings.min() >= 1 and endings.sum() >= 8


def test_a_final_observation_is_the_ending_episodes_last(backend):
    env = made(IN_TORCH, autoreset_mode="SameStep", **backend)
    memory = env.observation_layout["memory"]
    env.reset(seed=5)
    for _ in range(6):
        observation, *_, info = env.step(idle(env))
    assert info["_final_obs"].any()
    for world in np.flatnonzero(info["_final_obs"]):
        assert info["final_obs"][world][memory][0] == 6 == info["final_info"]["counted"][world]
        assert observation[world, memory][0] == 0


@pytest.mark.parametrize("task", [IN_WARP, IN_TORCH], ids=("warp", "torch"))
def test_its_memory_is_saved_and_its_fixed_object_stands_firm(backend, task, tmp_path):
    env = made(task, 2, terminate_on_success=False, max_episode_steps=-1, **backend)
    env.reset(seed=0)
    state, post, puck = env.get_state(), at(env, "post")[0], at(env, "puck")[0]
    state.qpos[:, post] = [(0.2, 0.15, 0.1), (0.25, -0.15, 0.05)]
    state.qpos[:, puck] = state.qpos[:, post] + (0, 0, 0.03)
    env.set_state(state)
    for _ in range(15):
        observation = env.step(idle(env))[0]
    env.get_state().save(tmp_path / "state.npz")
    assert_same(env.get_state().qpos[:, post], state.qpos[:, post])
    np.testing.assert_allclose(env.get_state().qpos[:, puck][:, 2], (0.12, 0.07), atol=3e-4)
    env.reset(seed=1)
    assert_same(env.set_state(so101_envs.State.load(tmp_path / "state.npz"))[0], observation)
    assert observation[0, env.observation_layout["memory"]][0] == 15


def test_spawned_objects_keep_clear_of_each_other_and_of_those_placed():
    many = {f"cube_{i}": objects.Box(0.025) for i in range(4)}
    task = tasks.Task(**vars(IN_WARP) | {"objects": IN_WARP.objects | many})
    env = made(task, 500)
    env.reset(seed=0)
    spots = np.stack([env.get_state().qpos[:, at(env, name)[0]] for name in task.objects])
    radii = np.array([np.hypot(*item.size_m[:2]) / 2 for item in task.objects.values()])
    first, second = np.triu_indices(6, 1)
    gaps = np.linalg.norm((spots[first] - spots[second])[..., :2], axis=2).T
    assert 0.035 - 1e-6 <= (gaps - radii[first] - radii[second]).min() < 0.036


def test_it_is_a_gymnasium_environment_by_itself_too():
    env = gym.make(tasks.register(IN_WARP).name, backend="mujoco")
    check_env(env.unwrapped, skip_render_check=True)
    assert env.unwrapped.task.sentence == "Watch the orange box."
    with pytest.raises(TaskError, match="tests/Wait-v0: it has no expert"):
        so101_envs.Expert(env)


@wp.func
def nan_later(world: tasks.World) -> float:
    world.memory[0] += 1.0
    return wp.sqrt(2.5 - world.memory[0])


def torch_nan_later(worlds):
    worlds.memory[:, 0] += 1
    return (2.5 - worlds.memory[:, 0]).sqrt()


def torch_raises_later(worlds):
    worlds.memory[:, 0] += 1
    return worlds.settled * [1, 1, 1][int(worlds.memory[0, 0])]


@pytest.mark.parametrize(
    ("task", "words"),
    [
        (IN_WARP.replace(reward=nan_later), "its reward is NaN or infinite in worlds 0, 1"),
        (IN_TORCH.replace(reward=torch_nan_later), "its reward is NaN or infinite in worlds 0, 1"),
        (IN_TORCH.replace(reward=torch_raises_later), "reward raised IndexError"),
    ],
)
def test_a_mistake_in_a_step_undoes_it(backend, task, words):
    env = made(task, 2, **backend)
    env.reset(seed=0)
    env.step(idle(env)), env.step(idle(env))
    before = env.get_state()
    with pytest.raises(TaskError, match=f"task tests/Wait-v0: {words}") as caught:
        env.step(idle(env) + 1)
    assert_same(env.get_state(), before)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    env.reset(seed=0)
    assert np.isfinite(env.step(idle(env))[1]).all()


@wp.func
def asks_for_a_third(world: tasks.World) -> float:
    return tasks.speed(world, 2)


@wp.func
def asks_about_the_arm(world: tasks.World) -> float:
    return wp.where(tasks.touching(world, PUCK, tasks.ARM), 0.0, -1.0)


@wp.func
def gives_a_vector(world: tasks.World):
    return world.hand.point


@wp.func
def misspells(world: tasks.World) -> float:
    return world.hand.gap


@wp.struct
class Counted:
    count: int


@wp.func
def gives_an_int(world: tasks.World) -> Counted:
    return Counted(1)


@wp.func
def reads_past_its_memory(world: tasks.World) -> float:
    return reward(world) + world.memory[PUCK + 1]


@wp.func
def calls_that(world: tasks.World) -> float:
    return reads_past_its_memory(world)


@wp.func
def writes_past_its_memory(world: tasks.World) -> float:
    for i in range(world.memory.shape[0] + 1):
        world.memory[i] = 1.0
    return 0.0


@wp.func
def sums_past_its_memory(world: tasks.World) -> float:
    return world.memory[world.memory.shape[0] + 3]


def placing(puck, post=(0.2, 0.1, 0)):
    def reset(worlds):
        worlds.place("post", post)
        if puck:
            worlds.place("puck", puck)

    return IN_TORCH, {"reset": reset}


def returning(value):
    return lambda worlds: value(worlds) if callable(value) else value


MISTAKES = {
    "unknown object, 2; it has 0 .post., 1 .puck.": (IN_WARP, {"reward": asks_for_a_third}),
    r"add \('arm', 'puck'\) to contacts": (IN_WARP, {"reward": asks_about_the_arm}),
    "Warp cannot compile its reward": (IN_WARP, {"reward": gives_a_vector}),
    "(?s)cannot compile its reward.*gap": (IN_WARP, {"reward": misspells}),
    "observe must be annotated as returning a @wp.struct": (IN_WARP, {"observe": gives_a_vector}),
    "'count' that observe returns must be a float": (IN_WARP, {"observe": gives_an_int}),
    "'count' that success returns must be a tasks.Condition": (IN_WARP, {"success": gives_an_int}),
    "in Warp, or all in torch": (IN_WARP, {"reward": torch_reward}),
    "did you mean 'puck'": (IN_WARP, {"contacts": [("arm", "puk")]}),
    "must be a pair of names": (IN_WARP, {"contacts": ("arm", "puck")}),
    "kept for clutter": (IN_WARP, {"objects": {"clutter_0": objects.Box(0.02)}}),
    "must be from so101_envs.objects": (IN_WARP, {"objects": {"puck": "puck.stl"}}),
    "unknown object in the instruction": (IN_WARP, {"instruction": "Get the {ball}."}),
    "unknown condition in info": (IN_WARP, {"info": ["count"]}),
    "do not fit in the spawn area.*puck 566 mm": (IN_WARP, {"objects": {"puck": objects.Box(0.4)}}),
    "'post' is to be grasped, so it cannot be fixed": (IN_WARP, {"contacts": [("pads", "post")]}),
    r"reward must have shape \(4,\) on cpu, not \(4, 1\)": (
        IN_TORCH,
        {"reward": returning(torch.zeros(4, 1))},
    ),
    "reward must be a tensor": (IN_TORCH, {"reward": returning(0.0)}),
    r"observe's 'x' must have shape \(4,\)": (
        IN_TORCH,
        {"observe": returning({"x": torch.ones(3)})},
    ),
    "observe must return a dict": (IN_TORCH, {"observe": returning(torch.zeros(4, 3))}),
    "every observation has already": (IN_TORCH, {"observe": returning({"settled": torch.ones(4)})}),
    "observation's 'x' is NaN": (IN_TORCH, {"observe": returning({"x": torch.ones(4) / 0})}),
    "must be booleans": (IN_TORCH, {"success": returning({"counted": torch.zeros(4)})}),
    "reward raised .*unknown object 'ball'": (IN_TORCH, {"reward": lambda w: w.position("ball")}),
    r"add \('pads', 'puck'\)": (IN_TORCH, {"reward": lambda w: w.is_grasped("puck")}),
    "only reset may spawn": (IN_TORCH, {"reward": lambda w: w.spawn()}),
    r"base of shape \(4, 3\)": (IN_TORCH, {"reset": lambda w: w.place("puck", torch.ones(4, 2))}),
    "reads_past_its_memory uses world.memory.PUCK . 1.*memory=2": (IN_WARP, {"reward": calls_that}),
    "observe uses world.memory.0.*memory=0": (
        IN_WARP,
        {"memory": 0, "reset": None, "success": gives_an_int, "reward": None},
    ),
    r"writes memory\[2\]": (IN_WARP, {"reward": writes_past_its_memory}),
    "NaN.*memory past what it declares": (IN_WARP, {"reward": sums_past_its_memory}),
    "'post' and 'puck' inside each other": placing((0.22, 0.11, 0.01)),
    "'puck' below the table's top": placing((0.2, 0, -0.003)),
    "'puck' beyond the table": placing((0.2, 1.5, 0)),
    "'post' beyond the table.*metres": placing((0.2, 0, 0), (200, 0, 0)),
    "does not place 'puck'": placing(None),
    "condition 'counted' is NaN": (
        IN_TORCH,
        {"success": returning({"counted": (torch.ones(4) * torch.nan, 0, 1)})},
    ),
    "'counted' has its lower limit above": (
        IN_TORCH,
        {"success": returning({"counted": (torch.ones(4), 1, 0)})},
    ),
    "leaves out the goal's {side}": (IN_WARP, {"goal": {"side": ["left", "right"]}}),
    "asks about part 0 of its goal": (IN_TORCH, {"reward": lambda w: w.goal(0).float()}),
    "did you mean 'position'": (IN_TORCH, {"reward": lambda w: w.positon("puck")}),
    "places 'puck' at NaN": (IN_TORCH, {"reset": lambda w: w.place("puck", [0, 0, torch.nan])}),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_named_with_its_task_by_the_first_step(words):
    task, changes = MISTAKES[words]
    with pytest.raises(TaskError, match=words) as caught:
        env = made(task.replace(**changes))
        env.reset(seed=0)
        env.step(idle(env))
    assert str(caught.value).startswith("task tests/Wait-v0: ")


def test_a_built_in_task_cannot_be_replaced():
    with pytest.raises(TaskError, match="built-in task's name"):
        tasks.register(IN_WARP.replace(name="Lift-v1"))


@pytest.mark.parametrize("puck", [(0.2, 0.1, 0.03), (0.2351, 0.1, 0), (0.2, 0.1, 0.2)])
def test_objects_may_be_placed_on_against_and_over_each_other(puck):
    task, changes = placing(puck)
    env = made(task.replace(**changes))
    observation, _ = env.reset(seed=0)
    np.testing.assert_allclose(observation[0, env.observation_layout["puck_pos"]][:2], puck[:2])


def lift_in_torch(worlds):
    item = worlds.named("item")
    return worlds.where(worlds.is_held(item), worlds.lift(item, 0.065), worlds.pick(item))


def test_an_expert_in_torch_has_the_skills_of_one_in_warp(device):
    theirs = tasks.get("PickNamed-v1")
    ours = tasks.register(theirs.replace(name="tests/InTorch-v0", expert=lift_in_torch))
    pair = [
        make(8, task.name, device=device, terminate_on_success=False) for task in (theirs, ours)
    ]
    experts = [so101_envs.Expert(env) for env in pair]
    assert_close(*(env.reset(seed=0) for env in pair))
    for _ in range(130):
        actions = [expert.act() for expert in experts]
        np.testing.assert_allclose(*actions, atol=0.02)
        info = [env.step(actions[0]) for env in pair][1][4]
    assert info["is_success"].all()
    wrong = made(theirs.replace(name="tests/InTorch-v0", expert=lambda w: w.hand.point))
    with pytest.raises(TaskError, match="expert must return a command with the field 'shift'"):
        so101_envs.Expert(wrong).act()


def test_torch_has_structs_conditions_and_goals_as_warp_does():
    def reset(worlds):
        worlds.spawn()
        worlds.set_goal("side", (worlds.position("puck")[:, 1] < 0).int())

    task = IN_TORCH.replace(
        instruction="The {puck} is on the {side}.",
        goal={"side": ["left", "right"]},
        reset=reset,
        observe=lambda w: {"puck": w.object_state("puck"), "reach": w.extent("puck", tasks.UP)},
        success=lambda w: {"counted": w.at_most(w.top("puck"), 0.02), "still": w.at_rest("puck")},
    )
    env = made(task, 16)
    observation, info = env.reset(seed=0)
    part = {name: observation[:, at] for name, at in env.observation_layout.items()}
    np.testing.assert_allclose(part["puck_pos"], env.get_state().qpos[:, at(env, "puck")[0]], 1e-6)
    np.testing.assert_allclose([part["reach"][:, 0], info["counted"] / 2], 0.005, 1e-5)
    sides = np.where(part["puck_pos"][:, 1] < 0, "right", "left")
    assert env.instructions() == [f"The orange box is on the {side}." for side in sides]
    assert_same(part["goal_side"].argmax(1) == 1, sides == "right")
