"""LeRobot's own evaluation, and its own arithmetic for the real arm."""

import numpy as np
import pytest
import torch

import so101_envs
from helpers import RealArm, make

pytest.importorskip("lerobot")


@pytest.mark.parametrize("number", [1, 2, 3])
def test_units_and_names_are_those_of_lerobots_follower(real, number):
    from so101_envs.integrations.lerobot.wrapper import ROBOT_TYPE

    path = real / f"calibration/follower_{number}.json"
    follower, arm = so101_envs.Follower(calibration=path), RealArm(path)
    assert tuple(arm.robot.action_features) == follower.names and arm.robot.name == ROBOT_TYPE
    for share in (0, 0.3, 0.5, 1):
        ticks = np.round(arm.low + share * (arm.high - arm.low)).astype(int)
        reading = arm.robot.bus._normalize(dict(enumerate(ticks.tolist(), 1)))
        ours = follower.from_radians(arm.radians(ticks))
        np.testing.assert_allclose(ours, list(reading.values()), atol=0.05)  # half a tick


class Unchanged:
    """In place of each of a policy's processors."""

    steps = ()

    def __call__(self, value):
        return value

    def reset(self):
        pass


@pytest.mark.parametrize("worker", [False, True], ids=["here", "worker"])
def test_lerobots_evaluation_counts_the_successes_of_one_batch(worker):
    from lerobot.configs import FeatureType, PolicyFeature
    from lerobot.envs import make_env
    from lerobot.envs.configs import HubEnvConfig
    from lerobot.policies.act.configuration_act import ACTConfig
    from lerobot.policies.act.modeling_act import ACTPolicy
    from lerobot.scripts.lerobot_eval import eval_policy

    from so101_envs.integrations import lerobot

    keywords = {"resolution": 16, "action_repeat": 5, "max_episode_steps": 70, "backend": "mujoco"}
    twin = make(3, action_mode="joint_position", autoreset_mode="Disabled", **keywords)
    follower, expert = so101_envs.Follower(twin), so101_envs.Expert(twin)

    class Mirror(ACTPolicy):
        """Plays the expert in a second copy of the worlds, but holds world 1 still."""

        def reset(self):
            self.state = twin.reset(seed=[7, 8, 9])[0]

        def select_action(self, batch):
            assert batch["observation.images.wrist"].shape == (3, 3, 16, 16)
            assert batch["task"] == twin.instructions()[:1] * 3
            moving = ~twin.get_state().finished
            positions = follower.from_radians(self.state[:, :6])
            np.testing.assert_allclose(
                batch["observation.state"][moving], positions[moving], atol=0.01
            )
            targets = follower.from_actions(expert.act()).astype(np.float32)
            targets[1] = follower.from_radians(self.state[1, 6:12])
            self.state = twin.step(follower.to_actions(targets))[0]
            return torch.tensor(targets)

    features = {
        "input_features": {"observation.environment_state": PolicyFeature(FeatureType.ENV, (1,))},
        "output_features": {"action": PolicyFeature(FeatureType.ACTION, (6,))},
    }
    policy = Mirror(ACTConfig(dim_model=8, dim_feedforward=8, device="cpu", **features))
    hub = HubEnvConfig(
        hub_path=lerobot.__path__[0], trust_remote_code=True, make_env_kwargs=keywords
    )
    envs = make_env(hub, n_envs=3, use_async_envs=worker)["PickAndStack-v1"][0]
    assert len(envs._envs) == 1 and envs.descriptor.fps == 10
    assert envs.descriptor.action_feature.names == follower.names
    results = eval_policy(envs, policy, *[Unchanged()] * 4, 3, start_seed=7)
    envs.close()
    assert [episode["success"] for episode in results["per_episode"]] == [True, False, True]


def test_the_evaluation_takes_a_task_a_rate_and_a_calibration(real):
    from lerobot.envs import make_env
    from lerobot.envs.configs import HubEnvConfig

    from so101_envs.integrations import lerobot

    keywords = {
        "control_hz": 30,
        "calibration": real / "calibration/follower_2.json",
        "cameras": (),
        "backend": "mujoco",
    }
    hub = HubEnvConfig(
        task="Lift-v1",
        hub_path=lerobot.__path__[0],
        trust_remote_code=True,
        make_env_kwargs=keywords,
    )
    envs = make_env(hub, n_envs=1)["Lift-v1"][0]
    assert envs.descriptor.fps == 30
    assert envs.call("_max_episode_steps") == (180,)
    assert envs._envs[0].single_action_space.high[0] == pytest.approx(98.8, abs=0.1)
    envs.close()


def test_the_wrapper_by_itself():
    from so101_envs import Follower
    from so101_envs.integrations.lerobot import LeRobotEnv

    needs = {"action_mode": "joint_position", "autoreset_mode": "Disabled"}
    for keywords, keys in [
        ({}, {"agent_pos", "environment_state"}),
        ({"cameras": "wrist", "include_state": True}, {"agent_pos", "environment_state", "pixels"}),
    ]:
        envs = LeRobotEnv(make(2, **needs, **keywords))
        envs.reset(seed=0)
        observation = envs.step(envs.action_space.high)[0]
        assert observation.keys() == keys and observation in envs.observation_space
        limits = Follower().to_radians(envs.single_action_space.high)
        np.testing.assert_allclose(observation["environment_state"][0, 6:12], limits, atol=1e-4)
    assert envs.call("_max_episode_steps") == (400, 400)
    with pytest.raises(ValueError, match="action_mode='joint_position' and autoreset_mode"):
        LeRobotEnv(make(1))
    with pytest.raises(ValueError, match="modalities"):
        LeRobotEnv(make(1, cameras="front", modalities=("depth",), **needs))


def test_an_unknown_task_is_refused():
    from so101_envs.integrations.lerobot.env import vector_env_fns

    with pytest.raises(ValueError, match="unknown task 'lift'"):
        vector_env_fns("lift", 1)


def hub_with(**keywords):
    from lerobot.envs.configs import HubEnvConfig

    from so101_envs.integrations import lerobot

    own = {"use_native_batch": keywords.pop("native", True), "task": keywords.pop("suite", None)}
    path = lerobot.__path__[0]
    return HubEnvConfig(hub_path=path, trust_remote_code=True, make_env_kwargs=keywords, **own)


def test_one_sentence_is_never_given_to_worlds_that_differ():
    from lerobot.envs import make_env

    with pytest.raises(ValueError, match="use_native_batch=true"):
        make_env(hub_with(native=False, suite="PickNamed-v1", resolution=8), n_envs=2)


def test_the_benchmark_gives_each_world_its_sentence_and_reports_progress(tmp_path):
    from lerobot.configs import FeatureType, PolicyFeature
    from lerobot.envs import make_env
    from lerobot.policies.act.configuration_act import ACTConfig
    from lerobot.policies.act.modeling_act import ACTPolicy
    from lerobot.scripts.lerobot_eval import eval_policy_all

    from so101_envs.integrations.lerobot import benchmark

    assert len(make_env(hub_with(benchmark=True), n_envs=2048)) == 36  # none is built yet
    quick = {"resolution": 16, "action_repeat": 3, "max_episode_steps": 40}
    splits = ["objects", "wordings"]
    envs = make_env(hub_with(benchmark=True, task="PickNamed-v1", splits=splits, **quick), 4)
    twins = [
        make(4, action_mode="joint_position", **benchmark.suite("PickNamed-v1", split) | quick)
        for split in splits
    ]

    class Mirror(ACTPolicy):
        """Plays the expert in a second copy of the worlds, but holds world 1 still."""

        def reset(self):
            self.twin = None

        def select_action(self, batch):
            if self.twin is None:
                self.twin = twins.pop(0)
                self.twin.reset(seed=[7, 8, 9, 10])
                self.said, self.expert = self.twin.instructions(), so101_envs.Expert(self.twin)
            assert batch["task"] == self.said and len(set(self.said)) > 1
            self.twin.step(actions := self.expert.act())
            targets = torch.tensor(so101_envs.Follower(self.twin).from_actions(actions)).float()
            targets[1] = batch["observation.state"][1]
            return targets

    features = {
        "input_features": {"observation.environment_state": PolicyFeature(FeatureType.ENV, (1,))},
        "output_features": {"action": PolicyFeature(FeatureType.ACTION, (6,))},
    }
    policy = Mirror(ACTConfig(dim_model=8, dim_feedforward=8, device="cpu", **features))
    options = {"start_seed": 7, "max_episodes_rendered": 1, "videos_dir": tmp_path}
    results = eval_policy_all(envs, policy, *[Unchanged()] * 4, 4, **options)
    assert list(results["per_group"]) == ["PickNamed-v1.objects", "PickNamed-v1.wordings"]
    for suite in results["per_task"]:
        progress = [each["metrics"]["progress"] for each in suite["metrics"]["per_episode"]]
        assert suite["metrics"]["successes"] == [True, False, True, True]
        assert 0 < progress[1] < 0.25 and progress[0] == 1
        mean = results["per_group"][suite["task_group"]]["avg_max_reward"]
        assert mean == pytest.approx(np.mean(progress), abs=0.01)
    assert len(list(tmp_path.rglob("*.mp4"))) == 2
