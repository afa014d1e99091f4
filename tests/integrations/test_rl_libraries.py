"""What reaches each library's own storage at an episode's end, against a replay with no resets."""

import gymnasium as gym
import numpy as np
import pytest
import torch

from helpers import ENV_ID, TASKS, assert_same, make, stacked
from so101_envs.env.transfer import to_numpy

LIMIT = 12
ENDS = [9, 9, 11]  # world 0 succeeds, world 1 succeeds on its last step, and world 2 times out
TIMED_OUT = [False, False, True]
PIXELS = {"cameras": ("wrist",), "resolution": 36}
observing = pytest.mark.parametrize("keywords", [{}, PIXELS], ids=["state", "pixels"])


class Staged(gym.vector.VectorWrapper):
    """Three worlds that end in those three ways. It notes the actions."""

    def __init__(self, keywords, **more):
        super().__init__(make(3, max_episode_steps=LIMIT, **keywords, **more))
        self.autoreset_mode, self.actions = self.env.autoreset_mode, []
        self._twin = make(3, max_episode_steps=LIMIT, autoreset_mode="Disabled", **keywords)
        self._twin.reset(seed=0)
        self._start = stacked(self._twin, [0, 1])
        self._start.steps[1] = LIMIT - 10

    def reset(self, *, seed=None, options=None):
        if options and not options["reset_mask"].all():
            return self.env.reset(options=options)
        self.actions = []
        return self.env.set_state(self._start)

    def step(self, actions):
        self.actions.append(to_numpy(actions).copy())
        return self.env.step(actions)

    def last_observations(self):
        """Each world's, as a dict."""
        self._twin.set_state(self._start)
        steps = [self._twin.step(actions) for actions in self.actions[:LIMIT]]
        assert np.argmax([step[2] | step[3] for step in steps], axis=0).tolist() == ENDS
        batches = [steps[end][0] for end in ENDS]
        batches = [batch if isinstance(batch, dict) else {"state": batch} for batch in batches]
        return [
            {name: x[world] for name, x in batch.items()} for world, batch in enumerate(batches)
        ]


def channels_first(part):
    return part.transpose(2, 0, 1) if part.ndim == 3 else part


def assert_same_rollout(arrived, expected, device):
    """Exact on the CPU. Two GPU rollouts differ in their last bits, and so in a few pixels."""
    if device == "cpu":
        assert_same(arrived, expected)
    else:
        close = np.isclose(arrived, expected, atol=1e-3)
        assert close.mean() >= (0.99 if expected.ndim == 3 else 1)


@observing
def test_sb3(keywords):
    sb3 = pytest.importorskip("stable_baselines3")
    from so101_envs.integrations.sb3 import Sb3Env

    envs, policy = Staged(keywords, autoreset_mode="SameStep"), "MultiInput" if keywords else "Mlp"
    model = sb3.SAC(f"{policy}Policy", Sb3Env(envs), buffer_size=60, seed=0, device="cpu")
    buffer = model.learn(3 * LIMIT).replay_buffer
    stored = buffer.next_observations if keywords else {"state": buffer.next_observations}
    for world, last in enumerate(envs.last_observations()):
        for name, part in last.items():
            assert_same(stored[name][ENDS[world], world], channels_first(part))
    assert buffer.dones.sum() == buffer.dones[ENDS, range(3)].sum() == 3
    assert buffer.timeouts[ENDS, range(3)].tolist() == TIMED_OUT and buffer.timeouts.sum() == 1
    assert list(model.ep_success_buffer) == [True, True, False]


@pytest.mark.parametrize("task", TASKS)
def test_sb3_serves_every_task(task):
    pytest.importorskip("stable_baselines3")
    from so101_envs.integrations.sb3 import Sb3Env

    envs = make(2, task, autoreset_mode="SameStep", max_episode_steps=2)
    (env := Sb3Env(envs)).reset()
    for _ in range(2):
        _, _, done, infos = env.step(np.zeros((2, 6), np.float32))
    assert done.all() and {*envs.task.info, "is_success", "terminal_observation"} <= set(infos[0])


def test_skrl_does_not_step_until_it_is_connected():
    pytest.importorskip("skrl")
    from so101_envs.integrations.skrl import SkrlEnv

    (env := SkrlEnv(make(2, autoreset_mode="SameStep", output="torch"))).reset()
    with pytest.raises(ValueError, match="connect"):
        env.step(torch.zeros(2, 6))


def test_sb3_seeds_and_renders():
    pytest.importorskip("stable_baselines3")
    from so101_envs.integrations.sb3 import Sb3Env

    envs = make(2, autoreset_mode="SameStep", render_mode="rgb_array", render_resolution=16)
    env, rows = Sb3Env(envs), []
    for seed in (0, 1, 0):
        env.seed(seed)
        rows += [row.tobytes() for row in env.reset()]
    assert len(set(rows[:4])) == 4 and rows[4:] == rows[:2]
    assert env.render().shape == (32, 16, 3)


@observing
def test_rsl_rl(keywords, device):
    pytest.importorskip("rsl_rl")
    from rsl_rl.runners import OnPolicyRunner

    from so101_envs.integrations.rsl_rl import RslRlEnv

    keywords = keywords | {"device": device}
    envs = Staged(keywords, autoreset_mode="SameStep", output="torch")
    env, seen = RslRlEnv(envs), []
    groups = list(env.get_observations().keys())
    model = {"class_name": "MLPModel", "hidden_dims": [8]}
    if "cameras" in keywords:
        model |= {"class_name": "CNNModel", "cnn_cfg": {"output_channels": [2], "kernel_size": 3}}
    config = {
        "num_steps_per_env": LIMIT,
        "obs_groups": {"actor": groups, "critic": groups},
        "algorithm": {"class_name": "PPO"},
        "actor": model | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": model,
    }
    runner = OnPolicyRunner(env, config, device=device)
    process = runner.alg.process_env_step
    runner.alg.process_env_step = lambda *step: seen.append(step) or process(*step)
    runner.learn(1)

    for world, last in enumerate(envs.last_observations()):
        _, _, done, extras = seen[ENDS[world]]
        assert done[world] and extras["time_outs"][world] == TIMED_OUT[world]
        for name, part in last.items():
            arrived = to_numpy(extras["final_obs"][name.replace("state", "policy")][world])
            expected = channels_first(part) / np.float32(255 if part.ndim == 3 else 1)
            assert_same_rollout(arrived, expected, device)
    assert sum(step[2].sum() for step in seen) == 3
    observation, reward, done, extras = env.step(torch.zeros(3, 6, device=device))
    tensors = [*observation.values(), reward, done, extras["time_outs"], env.episode_length_buf]
    assert {tensor.device for tensor in tensors} == {torch.device(device)}

    env.episode_length_buf = torch.tensor([0, LIMIT - 1, 0], device=device)
    assert env.step(torch.zeros(3, 6, device=device))[3]["time_outs"].tolist() == [0, 1, 0]
    assert env.episode_length_buf.tolist() == [1, 0, 1]


@observing
def test_skrl(keywords, device):
    pytest.importorskip("skrl")
    from skrl.agents.torch.ddpg import DDPG
    from skrl.memories.torch import RandomMemory
    from skrl.trainers.torch import SequentialTrainer
    from skrl.utils.model_instantiators.torch import deterministic_model
    from skrl.utils.spaces.torch import unflatten_tensorized_space

    from so101_envs.integrations.skrl import SkrlEnv

    envs = Staged(keywords | {"device": device}, autoreset_mode="SameStep", output="torch")
    env = SkrlEnv(envs)
    common = {name: getattr(env, name) for name in ("observation_space", "action_space", "device")}
    vector = 'OBSERVATIONS["proprio"]' if keywords else "OBSERVATIONS"
    network = [{"name": "net", "input": vector, "layers": [8], "activations": "tanh"}]
    outputs = {"policy": "ACTIONS", "critic": "ONE"}
    models = {
        prefix + role: deterministic_model(network=network, output=output, **common)
        for role, output in outputs.items()
        for prefix in ("", "target_")
    }
    memory = RandomMemory(memory_size=LIMIT, num_envs=3, device=env.device)
    quiet = {"write_interval": 0, "checkpoint_interval": 0}
    agent = DDPG(
        models=models, memory=memory, cfg={"learning_starts": 99, "experiment": quiet}, **common
    )
    record, flags = agent.record_transition, []
    agent.record_transition = lambda **step: flags.append(step["truncated"]) or record(**step)
    env.connect(agent)
    options = {"timesteps": LIMIT, "headless": True, "close_environment_at_exit": False}
    SequentialTrainer(env=env, agents=agent, cfg=options).train()

    names, truncated = ("observations", "next_observations", "terminated"), torch.stack(flags)
    now, after, terminated = map(memory.get_tensor_by_name, names)
    for world, last in enumerate(envs.last_observations()):
        arrived = unflatten_tensorized_space(env.observation_space, after[ENDS[world]])
        for name, part in last.items():
            stored = to_numpy((arrived[name] if keywords else arrived)[world])
            assert_same_rollout(stored, part, device)
    assert truncated[ENDS, range(3), 0].tolist() == TIMED_OUT and truncated.sum() == 1
    assert terminated.sum() == 2
    assert {tensor.device for tensor in (now, after, truncated)} == {torch.device(device)}
    # The next action is chosen from the new episode's first observation.
    assert (now[10] == after[9]).all(dim=1).tolist() == [False, False, True]


@observing
def test_torchrl(keywords):
    pytest.importorskip("torchrl")
    from torchrl.envs import GymWrapper

    envs = Staged(keywords, autoreset_mode="Disabled")
    rollout = GymWrapper(envs).rollout(LIMIT, break_when_any_done=False)
    after = rollout["next"]
    for world, last in enumerate(envs.last_observations()):
        for name, part in last.items():
            assert_same(
                after[name.replace("state", "observation")][world, ENDS[world]].numpy(), part
            )
    assert after["done"].sum() == after["done"][range(3), ENDS].sum() == 3
    assert after["terminated"][range(3), ENDS, 0].tolist() == [True, True, False]
    assert after["truncated"][range(3), ENDS, 0].tolist() == [False, True, True]
    vector = "proprio" if keywords else "observation"
    assert (rollout[vector][:, 10] == after[vector][:, 9]).all(dim=1).tolist() == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("library", "module", "name", "message"),
    [
        ("stable_baselines3", "sb3", "Sb3Env", "autoreset_mode='SameStep'; pass"),
        ("rsl_rl", "rsl_rl", "RslRlEnv", "autoreset_mode='SameStep' and output='torch'"),
        ("skrl", "skrl", "SkrlEnv", "autoreset_mode='SameStep' and output='torch'"),
    ],
)
def test_an_adapter_names_the_keywords_that_it_needs(library, module, name, message):
    pytest.importorskip(library)
    adapter = getattr(pytest.importorskip(f"so101_envs.integrations.{module}"), name)
    with pytest.raises(ValueError, match=message):
        adapter(make(1))
    with pytest.raises(ValueError, match=r"from gym\.make_vec"):
        adapter(gym.make(ENV_ID, backend="mujoco"))
