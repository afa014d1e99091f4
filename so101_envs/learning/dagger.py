"""DAgger: a student drives from the cameras, and the expert labels every state that it reaches."""

from collections.abc import Mapping

import torch
from torch import Tensor, distributed, nn

from so101_envs.config import Config
from so101_envs.env.expert import Expert
from so101_envs.env.vector import TaskVectorEnv, make_envs
from so101_envs.learning.parts import (
    ReplayBuffer,
    Sample,
    Sight,
    parts_of,
    pixel_inputs,
    recent_motion,
)
from so101_envs.learning.settings import Settings

_EPISODE_SHARE = 0.6  # of the time limit
_HELPED_SHARE = 0.2  # of the run, in which the expert hands the worlds over one by one
_WARM_UP = 25  # iterations in which the learning rate rises
_LEAD_RAD = 0.04
_COARSE_M, _FINE_M = 0.1, 0.03  # the scales at which the student guesses where things are


class Student(nn.Module):
    """Gives an action for the `pixel_inputs`. In training it also guesses some offsets."""

    def __init__(self, envs: TaskVectorEnv, width: int, outputs: list[int]) -> None:
        super().__init__()
        config, self.outputs = envs.config, outputs
        features, hidden = 8 * width, 16 * width
        self.sight = Sight(envs, features)
        self.encoders = self.sight.make_encoders()
        felt = (2 + len(config.history_ages)) * len(config.profile.servos)
        self.sense = nn.Sequential(nn.Linear(felt, features), nn.SiLU())
        self.head = nn.Sequential(
            nn.Linear(features + self.sight.width, hidden),
            *(nn.LayerNorm(hidden), nn.SiLU(), nn.Linear(hidden, hidden)),
            *(nn.LayerNorm(hidden), nn.SiLU(), nn.Linear(hidden, hidden)),
            *(nn.SiLU(), nn.Linear(hidden, sum(outputs))),
        )

    def forward(self, proprio: Tensor, *parts: Tensor, guess: bool = False) -> Tensor:
        history, seen = self.sight(self.encoders, parts)
        moved = recent_motion(proprio, history)
        position, target = proprio.chunk(2, dim=1)
        # How far a target leads its joint tells of the joint's speed, and of a grasp.
        felt = self.sense(torch.cat([2 * position, (target - position) / _LEAD_RAD, *moved], dim=1))
        outputs = self.head(torch.cat([felt, *seen], dim=1))
        return outputs if guess else outputs[:, : self.outputs[0]]


class Dagger:
    """The `Learner`. The true state is a label only, and the student is never shown it."""

    def __init__(self, settings: Settings, config: Config, seed: int) -> None:
        episode = settings.episode or int(_EPISODE_SHARE * (config.max_episode_steps or 0)) or 1
        self.envs = envs = make_envs(
            config, max_episode_steps=episode, autoreset_mode="NextStep", include_state=True
        )
        self._settings = settings
        self._expert = Expert(envs)
        self._seen = parts_of(envs.reset(seed=seed)[0], envs)
        self.inputs = pixel_inputs(envs)
        outputs = [label.shape[1] for label in self._labels().values()]
        student = Student(envs, settings.width, outputs).eval()
        student.to(envs.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.network = self.policy = student
        self._learner: nn.Module = student
        if distributed.is_initialized():
            self._learner = nn.parallel.DistributedDataParallel(student)
        self._adam = torch.optim.AdamW(student.parameters(), betas=(0.9, 0.98), fused=True)
        self.optimizers = {"student": self._adam}
        self._buffer = ReplayBuffer([*self.inputs, "action", "offsets"], settings.memory)

    def load(self, network: Mapping[str, Tensor]) -> None:
        self.network.load_state_dict(network)

    def _labels(self) -> Sample:
        layout = self.envs.observation_layout
        names = [name for name in layout if "_to_" in name] or ["grasp_pos"]
        offsets = torch.cat([self._seen["state"][:, layout[name]] for name in names], dim=1)
        offsets = torch.cat([offsets / _COARSE_M, torch.tanh(offsets / _FINE_M)], dim=1)
        return {"action": self._expert.act(), "offsets": offsets}

    def iterate(self, iteration: int, success: float) -> dict[str, Tensor]:
        settings, labels = self._settings, self._labels()
        self._buffer.add(self._seen | labels)
        with torch.no_grad():
            action = self.policy(*(self._seen[name] for name in self.inputs))
        progress = iteration / settings.iterations
        helped = int(settings.worlds * max(0, 1 - progress / _HELPED_SHARE))
        action[:helped] = labels["action"][:helped]
        self._seen = parts_of(self.envs.step(action)[0], self.envs)

        rate = min(iteration / _WARM_UP, 1, 2 * (1 - (iteration - 1) / settings.iterations))
        self._adam.param_groups[0]["lr"] = settings.learning_rate * rate
        self.network.train()
        for _ in range(settings.updates):
            losses = self._update(self._buffer.sample(settings.batch))
        self.network.eval()
        return losses

    def _update(self, batch: Sample) -> dict[str, Tensor]:
        outputs = self._learner(*(batch[name] for name in self.inputs), guess=True)
        action, offsets = outputs.split(self.network.outputs, dim=1)
        action_loss = nn.functional.smooth_l1_loss(action, batch["action"], beta=0.2)
        offsets_loss = nn.functional.smooth_l1_loss(offsets, batch["offsets"], beta=0.05)
        self._adam.zero_grad()
        (action_loss + 0.5 * offsets_loss).backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        self._adam.step()
        return {"action_loss": action_loss.detach(), "offsets_loss": offsets_loss.detach()}
