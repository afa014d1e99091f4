"""SAC's networks."""

import torch
from torch import Tensor, nn

from so101_envs.env.vector import TaskVectorEnv
from so101_envs.learning.parts import Sample, Sight, recent_motion

ATOMS = 104  # the critic gives a probability for each of this many returns
_MARGIN = 0.05  # of the atoms, beyond the least and the greatest return
_HALF_LOG_TAU = 0.919


class Scaler(nn.Module):
    """Brings an observed vector to a scale of about 1, by its running mean and variance."""

    moments: Tensor
    count: Tensor

    def __init__(self, width: int, servos: int) -> None:
        super().__init__()
        self.servos, self.width = servos, width + servos
        self.register_buffer("moments", torch.zeros(2, self.width))
        self.register_buffer("count", torch.zeros(()))

    def with_leads(self, x: Tensor) -> Tensor:
        """Add how far each target leads its joint, which tells of its load, and so of a grasp."""
        return torch.cat([x, x[:, self.servos : 2 * self.servos] - x[:, : self.servos]], 1)

    def observe(self, x: Tensor) -> None:
        x = self.with_leads(x)
        self.count += 1
        self.moments += (torch.stack([x, x * x]).mean(1) - self.moments) / self.count

    def forward(self, x: Tensor) -> Tensor:
        mean, squares = self.moments[0], self.moments[1]
        spread = (squares - mean * mean).clamp(min=1e-4).sqrt()
        return ((self.with_leads(x) - mean) / spread).clamp(-5, 5)


def _mlp(inputs: int, width: int, outputs: int) -> nn.Sequential:
    padding = -inputs % 8  # for tensor cores
    layers: list[nn.Module] = [nn.ZeroPad1d((0, padding))]
    for size in (inputs + padding, width, width):
        layers += [nn.Linear(size, width), nn.LayerNorm(width, elementwise_affine=False), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(width, outputs))


class Actor(nn.Module):
    """Gives the best action for a state. `sample` explores, from a state that is scaled already."""

    def __init__(self, scaler: Scaler, actions: int, width: int) -> None:
        super().__init__()
        self.scaler = scaler
        self.layers = _mlp(scaler.width, width, 2 * actions)
        self.log_alpha = nn.Parameter(torch.tensor(-4.0))

    def forward(self, state: Tensor) -> Tensor:
        return self.layers(self.scaler(state)).chunk(2, 1)[0].tanh()

    def sample(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean, spread = self.layers(x).chunk(2, 1)
        log_deviation = 2.5 * spread.tanh() - 2
        noise = torch.randn_like(mean)
        action = (mean + log_deviation.exp() * noise).tanh()
        log_density = -0.5 * noise**2 - log_deviation - _HALF_LOG_TAU - (1 - action**2 + 1e-6).log()
        return action, log_density.sum(1)


class PixelActor(nn.Module):
    """Gives an action for the `pixel_inputs`. In training it also guesses the state."""

    def __init__(self, envs: TaskVectorEnv, outputs: list[int], width: int) -> None:
        super().__init__()
        config, self.sight = envs.config, Sight(envs, width)
        servos, self.outputs = len(config.profile.servos), outputs
        self.scaler = Scaler(2 * servos, servos)
        self.encoders = self.sight.make_encoders()
        felt = self.scaler.width + servos * len(config.history_ages)
        self.layers = _mlp(felt + self.sight.width, 2 * width, sum(outputs))

    def guess(self, proprio: Tensor, *parts: Tensor) -> tuple[Tensor, Tensor]:
        history, seen = self.sight(self.encoders, parts)
        felt = [self.scaler(proprio), *recent_motion(proprio, history)]
        outputs = self.layers(torch.cat([*felt, *seen], 1))
        action, state = outputs.split(self.outputs, 1)
        return action.tanh(), state

    def forward(self, proprio: Tensor, *parts: Tensor) -> Tensor:
        return self.guess(proprio, *parts)[0]


class Networks(nn.Module):
    """Holds all that is learned. The critic counts rewards from the least seen to the most."""

    atoms: Tensor
    rewards: Tensor

    def __init__(self, envs: TaskVectorEnv, sample: Sample, width: int, discount: float) -> None:
        super().__init__()
        config, actions = envs.config, envs.simulation.actions.shape[1]
        servos = len(config.profile.servos)
        self.scaler = Scaler(sample["state"].shape[1], servos)
        self.actor = Actor(self.scaler, actions, width)
        self.critic = _mlp(self.scaler.width + actions, 2 * width, ATOMS)
        outputs = [actions, self.scaler.width]
        self.pixels = PixelActor(envs, outputs, width) if config.cameras else None
        least = envs.task.worst_reward if envs.task.is_dense(config.reward) else 0.0
        self.register_buffer("atoms", torch.linspace(-_MARGIN, 1 + _MARGIN, ATOMS) / (1 - discount))
        self.register_buffer("rewards", config.action_repeat * torch.tensor([least, least + 1]))

    @property
    def discount(self) -> Tensor:
        """It follows from the atoms, so a resumed run keeps the one that it began with."""
        return 1 - (1 + _MARGIN) / self.atoms[-1]

    def observe(self, sample: Sample) -> None:
        self.scaler.observe(sample["state"])
        if self.pixels:
            self.pixels.scaler.observe(sample["proprio"])
        self.rewards.copy_(torch.stack(torch.cat([self.rewards, sample["reward"]]).aminmax()))

    def logits(self, x: Tensor, action: Tensor) -> Tensor:
        """On CUDA the hidden layers are in bfloat16. Autocast would widen them for each norm."""
        pad, first, *rest = self.critic
        x = first(pad(torch.cat([x, action], 1)))
        x = x.bfloat16() if x.is_cuda else x
        for layer in rest:
            weights = [each.to(x.dtype) for each in layer.parameters()]
            x = nn.functional.linear(x, *weights) if weights else layer(x)
        return x.float()

    def probs(self, x: Tensor, action: Tensor) -> Tensor:
        return self.logits(x, action).softmax(1)

    def value(self, x: Tensor, action: Tensor) -> Tensor:
        return (self.probs(x, action) @ self.atoms).mean()
