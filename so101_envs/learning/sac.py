"""Soft actor-critic (SAC), which learns any task from its reward alone.

It learns from the true state. With cameras, a second actor learns beside it, from the first actor
and the critic, and sees only the images and `proprio`. That one is then the policy.

Each network learns from a moving average of the others, which changes only between iterations. So
on a GPU they all learn at once, while the worlds take their next step.

The last failures are mostly stalls, which exploration's noise would shake loose, and slips that
only the true state would show. So once the policy mostly succeeds, training turns to polishing it
as it will be run: with no noise, and on its own inputs.
"""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from so101_envs.config import Config
from so101_envs.demos.imitator import Imitator
from so101_envs.demos.study import Lesson, study
from so101_envs.env.state import State, concatenate
from so101_envs.env.vector import make_envs
from so101_envs.learning import ranks
from so101_envs.learning.parts import ReplayBuffer, Sample, parts_of, pixel_inputs
from so101_envs.learning.sac_networks import ATOMS, Networks
from so101_envs.learning.settings import Settings
from so101_envs.real.dataset import Dataset
from so101_envs.tasks import registry

_DISCOUNT_PER_S = 0.9**10  # so the horizon is about a second, for a shaped reward and one object
_EPISODE_S = 5.0  # for each object to be grasped
_DEMONSTRATED_SHARE, _DEMONSTRATED_LAYOUTS = 0.7, 256  # of the episodes; and at most
_IMITATION_NOISE = 0.05  # of a full step, so that the critic sees what other actions do
_AVERAGING, _PIXEL_AVERAGING = 0.5, 0.02  # how much of the way an average goes in an iteration
_ROUND = 10  # actions between the times at which episodes may end
_ENDING_SHARE = 0.8  # of the successful episodes, at each of those times
_WARM_UP = 10  # iterations that only gather samples
_POLISHING = (0.6, 0.9)  # the shares of successes at which it begins, and is in full
_RATE_SCALE = (1.0, 0.2)  # of the learning rate, at each of those
_DRIVEN, _PIXEL_DRIVEN = (0.0, 0.5), (0.35, 0.75)  # the policy's share of the worlds, likewise
_PIXEL_VALUE_WEIGHT = 4.0  # beside imitation's


class _Updates:
    """A network's updates. On CUDA they are one graph, which runs on a stream of its own."""

    def __init__(self, run: Callable[[], None], on_gpu: bool) -> None:
        self._run = run
        self._stream = torch.cuda.Stream() if on_gpu else None
        if on_gpu:
            self.start()  # this makes Adam's state, and chooses the convolutions' kernels
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=self._stream):
                run()
            self._run = graph.replay

    def start(self) -> None:
        if not self._stream:
            return self._run()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._run()

    def finish(self) -> None:
        if self._stream:
            torch.cuda.current_stream().wait_stream(self._stream)


def _transition(before: Sample, action: Tensor, reward: Tensor, after: Sample) -> Sample:
    following = {"next_state": after["state"], "next_action": after["policy"]}
    return before | {"action": action, "reward": reward} | following


class Sac:
    """The `Learner`. Its `network` is the moving average of the one that the optimizers move."""

    def __init__(self, settings: Settings, config: Config, seed: int) -> None:
        task = registry.task_of(config)
        grasps = max(task.grasps, 1)
        self._starts: State | None = None
        self._random = np.random.default_rng(seed)
        self._lesson = settings.demos and study(Dataset(settings.demos, settings.units), config)
        for line in self._lesson.said if self._lesson else ():
            print(line)
        episode = settings.episode or round(grasps * _EPISODE_S / config.action_period_s) or 1
        self.envs = envs = make_envs(
            config, max_episode_steps=episode, terminate_on_success=False, include_state=True
        )
        self._settings = settings
        # With no shaping to lead the way, a success must be felt from further off.
        is_shaped = task.is_dense(config.reward) and not settings.demos
        horizon = grasps**0.75 * (1 if is_shaped else 2)
        discount = _DISCOUNT_PER_S ** (config.action_period_s / horizon)
        seen = parts_of(envs.reset(seed=seed)[0], envs)
        self._live = Networks(envs, seen, settings.width, discount).to(envs.device)
        self.network = copy.deepcopy(self._live).requires_grad_(False).eval()
        self.policy = self.network.pixels or self.network.actor
        self.inputs = pixel_inputs(envs) if config.cameras else ["state"]

        live, average = self._live.state_dict(), self.network.state_dict()
        names = [name for name, x in live.items() if x.is_floating_point()]
        names = [name for name in names if not name.startswith("scaler.")]  # the actor has it too
        self._weights = [average[name] for name in names], [live[name] for name in names]
        self._rates = [_PIXEL_AVERAGING if "pixels." in name else _AVERAGING for name in names]
        self._on_gpu = envs.device != "cpu"
        self.optimizers = {
            name: torch.optim.Adam(
                net.parameters(),
                torch.tensor(settings.learning_rate, device=envs.device),  # a graph reads it there
                betas=(0.9, 0.99),
                fused=True,
                capturable=self._on_gpu,
            )
            for name in ("critic", "actor", "pixels")
            if (net := getattr(self._live, name))
        }
        self._driven = 0
        self._polishing = torch.zeros((), device=envs.device)
        kept = ("state", "action", "reward", "next_state", "next_action")
        self._states = ReplayBuffer(kept, settings.memory)
        self._images = ReplayBuffer(("state", *self.inputs), -(-settings.memory // 3))
        self._updates: list[_Updates] = []
        self._samples = self._play(seen)

    def load(self, network: Mapping[str, Tensor]) -> None:
        self._live.load_state_dict(network)
        self.network.load_state_dict(network)

    def iterate(self, iteration: int, success: float) -> dict[str, Tensor]:
        self._polish(success)
        for updates in self._updates:
            updates.start()
        sample = next(self._samples)
        for updates in self._updates:
            updates.finish()
        self._states.add(sample)
        if self.network.pixels:
            self._images.add(sample)
        self._live.observe(sample)
        if self._states.added == _WARM_UP:
            runs = [getattr(self, f"_update_{name}") for name in self.optimizers]
            self._updates = [_Updates(run, self._on_gpu) for run in runs]
        self._update_average()
        return {"reward": sample["reward"] / self.envs.config.action_repeat}

    def _polish(self, success: float) -> None:
        def between(ends: tuple[float, float]) -> float:
            return float(np.interp(success, _POLISHING, ends))

        self._polishing.fill_(between((0.0, 1.0)))
        share = between(_PIXEL_DRIVEN if self.network.pixels else _DRIVEN)
        self._driven = int(share * self.envs.num_envs)
        for adam in self.optimizers.values():
            adam.param_groups[0]["lr"].fill_(self._settings.learning_rate * between(_RATE_SCALE))

    def _see(self, observation: Any) -> Sample:
        """Give the observation's parts, and the policy's action for them."""
        seen = parts_of(observation, self.envs)
        return seen | {"policy": self.policy(*(seen[name] for name in self.inputs))}

    @torch.no_grad()
    def _play(self, seen: Sample) -> Iterator[Sample]:
        """Yield a sample from each world, step after step. The policy drives the first worlds.

        An episode goes on for a while after its success, so that actors learn to leave it alone.
        """
        envs, networks = self.envs, self.network
        if self._lesson:
            yield from self._imitate(self._lesson, seen)
            seen = self._restart(np.ones(envs.num_envs, bool))
        seen = self._see(seen)
        while True:
            for _ in range(_ROUND):
                action = networks.actor.sample(networks.scaler(seen["state"]))[0]
                action[: self._driven] = seen["policy"][: self._driven]
                observation, reward, _, truncated, info = envs.step(action)
                before, seen = seen, self._see(observation)
                yield _transition(before, action, reward, seen)
            over = truncated | (info["is_success"] & (torch.rand_like(reward) < _ENDING_SHARE))
            if over.any():
                seen = self._see(self._restart(over.cpu().numpy()))

    def _imitate(self, lesson: Lesson, seen: Sample) -> Iterator[Sample]:
        """Yield an imitated episode from each world. Later ones start from their states."""
        envs, worlds = self.envs, np.arange(self.envs.num_envs)
        imitator = Imitator(envs, lesson.demonstrations)
        imitator.begin(worlds % len(lesson.demonstrations), [lesson.plan] * len(worlds), 0 * worlds)
        noise = _IMITATION_NOISE * (envs.config.action_mode != "joint_position")
        states, owners, won = [], [], np.zeros(len(worlds), bool)
        for _ in range(math.ceil(lesson.steps / envs.config.action_repeat)):
            owners.append(np.flatnonzero(~won[:_DEMONSTRATED_LAYOUTS]))
            states.append(envs.get_state()[owners[-1]])
            action = imitator.act()
            action = (action + noise * torch.randn_like(action)).clamp(-1, 1)
            observation, reward, _, _, info = envs.step(action)
            before, seen = seen, self._see(observation)
            won |= info["is_success"].cpu().numpy()
            yield _transition(before, action, reward, seen)
        if not won[:_DEMONSTRATED_LAYOUTS].any():
            raise ValueError(
                "the demonstrations never succeed with these actions and this randomization"
            )
        self._starts = concatenate(states)[won[np.concatenate(owners)]]

    def _restart(self, over: np.ndarray) -> Any:
        """Begin new episodes, most of them from a demonstration's state if there are any."""
        observation, _ = self.envs.reset(options={"reset_mask": over})
        mask = over & (self._random.random(len(over)) < _DEMONSTRATED_SHARE)
        if self._starts is None or not mask.any():
            return observation
        state = self._starts[self._random.integers(len(self._starts), size=mask.sum())]
        state.key[:] = self._random.integers(2**63, size=len(state))  # for looks and later layouts
        state.steps[:] = 0
        return self.envs.set_state(state, mask)[0]

    def _update_average(self) -> None:
        average, live = self._weights
        if ranks.RANKS > 1:  # each rank has learned by itself for an iteration
            flat = ranks.total(torch.cat([x.flatten() for x in live])) / ranks.RANKS
            for x, part in zip(live, flat.split([x.numel() for x in live]), strict=True):
                x.copy_(part.view_as(x))
        torch._foreach_lerp_(average, live, self._rates)

    def _descend(self, name: str, loss: Tensor) -> None:
        self.optimizers[name].zero_grad()
        loss.backward()
        self.optimizers[name].step()

    def _update_critic(self) -> None:
        average, size = self.network, self._settings.batch
        batch = self._states.sample(self._settings.updates * size)
        after = average.scaler(batch["next_state"])
        next_action = average.actor.sample(after)[0]
        if average.pixels:  # or the critic would count on the true state to mend the policy's slips
            is_polished = torch.rand_like(next_action[:, :1]) < self._polishing
            next_action = torch.where(is_polished, batch["next_action"], next_action)
        probs = average.probs(after, next_action)
        atoms, (least, most) = average.atoms, average.rewards
        returns = (batch["reward"][:, None] - least) / (most - least) + average.discount * atoms
        # Each return falls between two atoms, which share its probability.
        place = ((returns - atoms[0]) / (atoms[1] - atoms[0])).clamp(0, ATOMS - 1.001)
        below, upper = place.long(), probs * place.frac()
        wanted = torch.zeros_like(probs).scatter_add_(1, below, probs - upper)
        wanted.scatter_add_(1, below + 1, upper)
        parts = average.scaler(batch["state"]), batch["action"], wanted
        for x, action, target in zip(*(part.split(size) for part in parts), strict=True):
            logits = self._live.logits(x, action)
            self._descend("critic", nn.functional.cross_entropy(logits, target))

    def _update_actor(self) -> None:
        average, actor, size = self.network, self._live.actor, self._settings.batch
        batch = self._states.sample(-(-self._settings.updates // 2) * size)
        for x in average.scaler(batch["state"]).split(size):
            action, log_density = actor.sample(x)
            entropy = -log_density.mean()
            # The weight of entropy is learned too: it rises while there is too little.
            surplus = entropy.detach() - self._settings.entropy * action.shape[1]
            bonus = actor.log_alpha.detach().exp() * entropy
            self._descend("actor", actor.log_alpha * surplus - average.value(x, action) - bonus)

    def _update_pixels(self) -> None:
        average, distance = self.network, nn.SmoothL1Loss(beta=0.1)
        assert self._live.pixels
        size = max(self._settings.batch // 8, 2)  # batch normalisation needs two
        for _ in range(-(-self._settings.updates // 2)):
            state, *inputs = self._images.sample(size).values()
            x = average.scaler(state)
            action, guess = self._live.pixels.guess(*inputs)
            imitation = distance(action, average.actor(state))
            value = _PIXEL_VALUE_WEIGHT * average.value(x, action)
            self._descend("pixels", imitation + distance(guess, x) - value)
