"""Overflow a buffer on purpose, save the worlds that did it, and take the same step with room."""

import tempfile
from pathlib import Path

import gymnasium as gym

import so101_envs

ENV_ID = "so101_envs/PickAndStack-v1"

envs = gym.make_vec(ENV_ID, num_envs=4, njmax=44)  # enough for two resting cubes, not for a grasp
expert = so101_envs.Expert(envs)
envs.reset(seed=0)
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "overflow.npz"
    try:
        while True:
            actions = expert.act()
            envs.step(actions)
    except so101_envs.CapacityError as error:
        print(error)
        error.state.save(path)
        actions, suggested = actions[list(error.worlds)], error.suggested
    state = so101_envs.State.load(path)

roomy = gym.make_vec(ENV_ID, num_envs=len(state), **suggested)
roomy.unwrapped.set_state(state)
roomy.step(actions)
print(f"stepped through it with {suggested}: {roomy.unwrapped.diagnostics()}")
