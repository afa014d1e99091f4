"""A task of your own, in torch: touch a button. Commands take it as `--task FILE:TASK`."""

import gymnasium as gym
import torch

from so101_envs import objects, tasks


def to_button(worlds: tasks.Batch) -> torch.Tensor:
    return worlds.position("button") - worlds.hand.point


def reset(worlds: tasks.Batch) -> None:
    base = worlds.random_spot(0)
    base[:, 2] = worlds.uniform(0, 0.0, 0.03)  # it is fixed, so it can stand in the air
    worlds.place("button", base)


def observe(worlds: tasks.Batch) -> dict:
    return {"button_pos": worlds.position("button"), "grasp_to_button": to_button(worlds)}


def success(worlds: tasks.Batch) -> dict:
    return {
        "touching": worlds.touching("arm", "button"),
        "distance_m": (to_button(worlds).norm(dim=1), 0.0, 0.03),  # a value and its limits
    }


def reward(worlds: tasks.Batch) -> torch.Tensor:
    progress = 0.8 * (1 - torch.tanh(to_button(worlds).norm(dim=1) / 0.1)) + 0.1 * worlds.settled
    return torch.where(worlds.settled == 1, 0.0, progress - 1)


TASK = tasks.Task(
    name="examples/Button-v0",
    instruction="Touch the button.",
    objects={"button": objects.Box((0.04, 0.04, 0.015), color="crimson", fixed=True)},
    contacts=[("arm", "button")],
    reset=reset,
    observe=observe,
    success=success,
    reward=reward,
    info=["distance_m"],
)
tasks.register(TASK, max_episode_steps=200)

if __name__ == "__main__":
    envs = gym.make_vec(TASK.name, num_envs=16, action_mode="ee_delta", output="torch")
    layout, (observation, _), touched = envs.unwrapped.observation_layout, envs.reset(seed=0), 0
    for _ in range(200):
        offset = observation[:, layout["grasp_to_button"]]
        actions = torch.zeros(16, 7, device=offset.device)
        actions[:, :3], actions[:, 6] = 8 * offset, -1  # head for it, with the jaws closed
        actions[:, 2] += 8 * offset[:, :2].norm(dim=1).clamp(max=0.05)  # from above
        observation, _, terminated, _, _ = envs.step(actions)
        touched += int(terminated.sum())
    print(f"16 arms touched {touched} buttons")
