"""Learn any task from its reward alone, with no expert, by soft actor-critic (SAC).

    python examples/train_sac.py --task Lift-v1   # run it again to resume
    python examples/train_sac.py --task examples/custom_task.py:TASK --out runs/mine
    python examples/train_sac.py --cameras front wrist --randomization sim2real --out runs/pixels
    torchrun --standalone --nproc-per-node 2 examples/train_sac.py

SAC learns from the true state. With cameras, a second actor learns beside it, from the first actor
and the critics, and sees only the images and `proprio`. That one becomes policy.onnx.
"""

import argparse
import copy
import os
import time
import zipfile
from pathlib import Path

import gymnasium as gym
import torch
from torch import distributed, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

import so101_envs

FORMAT = "so101_envs SAC checkpoint, version 1"
REPEAT, GAMMA = 5, 0.9  # so 10 decisions a second, and a horizon of about a second
ATOMS = 101  # a critic gives a probability for each of this many returns
WARM_UP = 10  # iterations that only gather samples
SHAPING = ("task", "cameras", "resolution", "width")  # what a resumed run cannot change
RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
GPU = torch.cuda.is_available()


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )

    def add(flag, default, text, on_cpu=None):
        default = default if GPU or on_cpu is None else on_cpu
        parser.add_argument(flag, type=type(default), default=default, help=f"{text} ({default})")

    add("--task", "PickAndStack-v1", "an ID, or FILE.py:NAME")
    add("--out", Path("runs/sac"), "folder for policy.onnx, the checkpoint and TensorBoard's logs")
    parser.add_argument("--cameras", nargs="+", default=[], help="learn from these (none)")
    add("--resolution", 64, "of each camera", 32)
    add("--model", "builtin", "builtin, cad, menagerie or an MJCF file")
    parser.add_argument("--servo", help="a preset, or a file from identify (the task's own)")
    parser.add_argument("--randomization", help="a preset such as sim2real, or a file (none)")
    add("--backend", "auto", "auto, fused, warp or mujoco")
    add("--seed", 0, "of the networks and the training layouts")
    add("--worlds", 1024, "for each rank", 128)
    add("--iterations", 2000, "each is one step of every world, and then the updates", 1000)
    add("--episode", 50, "decisions in a training episode")
    add("--updates", 32, "in an iteration; the pixel actor gets an eighth as many", 8)
    add("--batch", 2048, "samples in an update, for each rank", 256)
    add("--memory", 1000, "iterations for which a sample is kept; its images, for a fifth of that")
    add("--width", 256, "of the actor's layers; the critics' are twice that", 96)
    add("--learning-rate", 5e-4, "of Adam", 1e-3)
    add("--every", 100, "iterations between evaluations and checkpoints")
    add("--layouts", 2048, "in an evaluation", 128)
    args = parser.parse_args()
    for name, value in vars(args).items():
        if type(value) in (int, float) and (value < 0 or (value == 0 and name != "seed")):
            parser.error(f"--{name.replace('_', '-')} cannot be {value}")
    if args.layouts < RANKS:
        parser.error("--layouts must be at least the number of ranks")
    return args


def mean_over_ranks(tensor):
    if distributed.is_initialized():
        distributed.all_reduce(tensor)
    return tensor / RANKS


class Scaler(nn.Module):
    """Brings an observed vector to a scale of about 1, by its running mean and variance."""

    def __init__(self, width, servos):
        super().__init__()
        self.servos, self.width = servos, width + servos
        self.register_buffer("moments", torch.zeros(2, self.width, dtype=torch.float64))
        self.register_buffer("count", torch.zeros(()))

    def with_leads(self, x):
        """How far each target leads its joint tells of its load, and so of a grasp."""
        return torch.cat([x, x[:, self.servos : 2 * self.servos] - x[:, : self.servos]], 1)

    def observe(self, x):
        x = self.with_leads(x).double()
        self.count += 1
        moments = mean_over_ranks(torch.stack([x, x * x]).mean(1))
        self.moments += (moments - self.moments) / self.count

    def forward(self, x):
        mean, squares = self.moments[0], self.moments[1]
        spread = (squares - mean * mean).clamp(min=1e-4).sqrt()
        return ((self.with_leads(x) - mean.float()) / spread.float()).clamp(-5, 5)


def network(inputs, width, outputs):
    hidden = [(nn.Linear(n, width), nn.LayerNorm(width), nn.ReLU()) for n in (inputs, width, width)]
    return nn.Sequential(*sum(hidden, ()), nn.Linear(width, outputs))


class Actor(nn.Module):
    """From the state to its best action. `sample` explores, from a state that is scaled already."""

    def __init__(self, scaler, actions, width):
        super().__init__()
        self.scaler, self.layers = scaler, network(scaler.width, width, 2 * actions)

    def forward(self, state):
        return self.layers(self.scaler(state)).chunk(2, 1)[0].tanh()

    def sample(self, x):
        mean, spread = self.layers(x).chunk(2, 1)
        log_deviation, noise = 3.5 * spread.tanh() - 1.5, torch.randn_like(mean)
        action = (mean + log_deviation.exp() * noise).tanh()
        log_density = -0.5 * noise**2 - log_deviation - 0.919 - (1 - action**2 + 1e-6).log()
        return action, log_density.sum(1)


class PixelActor(nn.Module):
    """From `proprio` and the images to an action. In training it also guesses the state."""

    def __init__(self, proprio, cameras, resolution, outputs, width):
        super().__init__()
        self.scaler, self.outputs = Scaler(proprio, proprio // 2), outputs
        self.eyes = nn.ModuleList(self.eye(resolution, width) for _ in range(cameras))
        self.layers = network(self.scaler.width + cameras * width, 2 * width, sum(outputs))

    @staticmethod
    def eye(side, width):
        layers, channels = [], 3
        for wider in (max(width // share, 1) for share in (8, 4, 4, 2)):
            layers += [nn.Conv2d(channels, wider, 3, 2, 1), nn.GroupNorm(1, wider), nn.ReLU()]
            channels, side = wider, (side + 1) // 2
        flat = nn.Linear(channels * side * side, width)
        return nn.Sequential(*layers, nn.Flatten(), flat, nn.LayerNorm(width))

    def guess(self, proprio, *images):
        parts = [self.scaler(proprio)]
        with torch.autocast("cuda", torch.bfloat16, proprio.is_cuda, cache_enabled=False):
            for eye, image in zip(self.eyes, images, strict=True):
                parts.append(eye(image.permute(0, 3, 1, 2).float() / 64 - 2).float())
        action, state = self.layers(torch.cat(parts, 1)).split(self.outputs, 1)
        return action.tanh(), state

    def forward(self, proprio, *images):
        return self.guess(proprio, *images)[0]


class Agent(nn.Module):
    """Every network, and one update of each. Rewards count from the least seen to the most."""

    def __init__(self, args, envs, sample):
        super().__init__()
        actions, servos = envs.single_action_space.shape[0], sample["proprio"].shape[1] // 2
        self.scaler = Scaler(sample["state"].shape[1], servos)
        self.actor = Actor(self.scaler, actions, args.width)
        shape = (self.scaler.width + actions, 2 * args.width, ATOMS)
        self.critics = nn.ModuleList([network(*shape), network(*shape)])
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self.log_alpha = nn.Parameter(torch.tensor(-4.0))
        groups = {"critics": [*self.critics.parameters()]}
        groups["actor"] = [*self.actor.parameters(), self.log_alpha]
        if args.cameras:
            sizes = (len(args.cameras), args.resolution, [actions, self.scaler.width], args.width)
            self.pixels = PixelActor(2 * servos, *sizes)
            groups["pixels"] = [*self.pixels.parameters()]
        self.register_buffer("atoms", torch.linspace(-0.2, 1.2, ATOMS) / (1 - GAMMA))
        self.register_buffer("rewards", REPEAT * (envs.task.worst_reward + torch.tensor([0, 1.0])))
        self.to(envs.device)
        options = {"lr": args.learning_rate, "fused": True, "capturable": envs.device != "cpu"}
        self.optimizers = {name: torch.optim.Adam(g, **options) for name, g in groups.items()}

    def observe(self, sample):
        self.scaler.observe(sample["state"])
        if "pixels" in self.optimizers:
            self.pixels.scaler.observe(sample["proprio"])
        ends = torch.stack(torch.cat([self.rewards, sample["reward"]]).aminmax())
        self.rewards.copy_(mean_over_ranks(ends))

    def descend(self, name, loss):
        parameters = self.optimizers[name].param_groups[0]["params"]
        gradients = torch.autograd.grad(loss, parameters)
        if RANKS > 1:
            flat = mean_over_ranks(nn.utils.parameters_to_vector(map(torch.flatten, gradients)))
            gradients = flat.split([each.numel() for each in parameters])
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient.reshape(parameter.shape).contiguous()
        self.optimizers[name].step()

    def chances(self, critics, x, action):
        return sum(critic(torch.cat([x, action], 1)).softmax(1) for critic in critics) / 2

    def update(self, batch):
        x, after = self.scaler(batch["state"]), self.scaler(batch["next_state"])
        alpha, (least, most) = self.log_alpha.detach().exp(), self.rewards
        with torch.no_grad():
            action, log_density = self.actor.sample(after)
            chances = self.chances(self.targets, after, action)
            reward = (batch["reward"] - least) / (most - least)
            returns = reward[:, None] + GAMMA * (self.atoms - alpha * log_density[:, None])
            # Each return falls between two atoms, which share its probability.
            place = (returns - self.atoms[0]) / (self.atoms[1] - self.atoms[0])
            below = (place := place.clamp(0, ATOMS - 1.001)).long()
            wanted = torch.zeros_like(chances).scatter_add_(1, below, chances * (below + 1 - place))
            wanted.scatter_add_(1, below + 1, chances * (place - below))
        taken = torch.cat([x, batch["action"]], 1)
        losses = [nn.functional.cross_entropy(critic(taken), wanted) for critic in self.critics]
        self.descend("critics", sum(losses))

        action, log_density = self.actor.sample(x)
        value = self.chances(self.critics, x, action) @ self.atoms
        too_certain = log_density.detach().mean() - action.shape[1]
        self.descend("actor", (alpha * log_density - value).mean() - self.log_alpha * too_certain)
        pairs = [[p.data for p in net.parameters()] for net in (self.targets, self.critics)]
        torch.optim.swa_utils.get_ema_multi_avg_fn(0.99)(*pairs, None)

    def update_pixels(self, batch, inputs):
        x = self.scaler(batch["state"])
        action, guess = self.pixels.guess(*(batch[name] for name in inputs))
        imitation = nn.functional.smooth_l1_loss(action, self.actor(batch["state"]).detach())
        value = self.chances(self.critics, x, action) @ self.atoms
        self.descend("pixels", imitation + nn.functional.smooth_l1_loss(guess, x) - value.mean())


class Memory:
    """The latest samples, on the device."""

    def __init__(self, names, iterations):
        self.names, self.iterations, self.added = names, iterations, 0

    def add(self, sample):
        if not self.added:
            kept = {name: sample[name] for name in self.names}
            self.parts = {name: x.new_empty(self.iterations, *x.shape) for name, x in kept.items()}
            self.size = sample["reward"].new_zeros((), dtype=torch.long)
        for name, part in self.parts.items():
            part[self.added % self.iterations] = sample[name]
        self.added += 1
        self.size.fill_(min(self.added, self.iterations) * len(sample["reward"]))

    def draw(self, count):
        rows = torch.randint(2**62, (count,), device=self.size.device) % self.size
        return {name: part.flatten(0, 1)[rows] for name, part in self.parts.items()}


def as_graph(update, device):
    """An update is hundreds of short launches, so on CUDA it is recorded once and replayed."""
    if device == "cpu":
        return update
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            update()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        update()
    return graph.replay


def read_checkpoint(path):
    try:
        with zipfile.ZipFile(path) as archive:
            if part := archive.testzip():  # torch.load does not look at the checksums
                raise ValueError(f"{part} fails its checksum")
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file can raise almost anything
        raise SystemExit(f"cannot read the checkpoint {path}: {error}") from error
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise SystemExit(f"{path} is not a {FORMAT}")
    return saved


def write_checkpoint(path, **saved):
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        torch.save({"format": FORMAT, **saved}, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def make_envs(args, worlds, **keywords):
    if args.cameras:
        keywords |= {"cameras": args.cameras, "resolution": args.resolution, "include_state": True}
    on_gpu = GPU and args.backend != "mujoco"
    return gym.make_vec(
        so101_envs.tasks.get(args.task).name,
        num_envs=worlds,
        device=f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if on_gpu else "cpu",
        **{name: getattr(args, name) for name in ("backend", "model", "servo", "randomization")},
        **{"action_repeat": REPEAT, "on_failure": "truncate", "output": "torch", **keywords},
    ).unwrapped


def parts(obs, envs):
    proprio = envs.observation_layout["joint_target"].stop
    return obs if isinstance(obs, dict) else {"state": obs, "proprio": obs[:, :proprio]}


@torch.no_grad()
def evaluate(policy, inputs, envs, layouts):
    """The share of the layouts in which it succeeds within the task's time limit."""
    obs, _ = envs.reset(seed=list(range(RANK, layouts, RANKS)))
    running, successes = torch.ones(envs.num_envs, dtype=torch.bool, device=envs.device), 0
    for _ in range(gym.spec(envs.task.name).max_episode_steps // REPEAT):
        obs, _, terminated, truncated, _ = envs.step(policy(*map(parts(obs, envs).get, inputs)))
        successes += (running & terminated).sum()
        if not (running := running & ~(terminated | truncated)).any():
            break
    return mean_over_ranks(successes).item() * RANKS / layouts


@torch.no_grad()
def play(agent, inputs, envs, seed):
    """Yield a sample from each world, step after step. Any pixel actor drives every other world."""
    seen = parts(envs.reset(seed=seed)[0], envs)
    while True:
        action = agent.actor.sample(agent.scaler(seen["state"]))[0]
        if inputs != ["state"]:
            action[1::2] = agent.pixels(*(seen[name][1::2] for name in inputs))
        obs, reward, _, truncated, info = envs.step(action)
        before, seen = seen, parts(obs, envs)
        last = parts(info.get("final_obs", obs), envs)["state"]
        after = torch.where(truncated[:, None], last, seen["state"])
        yield before | {"action": action, "reward": reward, "next_state": after}


def train(args):
    checkpoint = args.out / "checkpoint.pt"
    saved = read_checkpoint(checkpoint) if checkpoint.exists() else {}
    settings, start = vars(args) | {"out": None}, saved.get("done", 0)
    for name, value in saved.get("settings", {}).items():
        if settings[name] != value:
            change = f"{checkpoint} had --{name.replace('_', '-')} {value}, not {settings[name]}"
            if name in SHAPING:
                raise SystemExit(f"{change}; for a new run, name another --out")
            print(change)
    # An episode goes on after success, so that the critics learn what staying there is worth.
    options = {"max_episode_steps": args.episode, "terminate_on_success": False}
    envs = make_envs(args, args.worlds, autoreset_mode="SameStep", **options)
    share = len(range(RANK, args.layouts, RANKS))
    test_envs = make_envs(args, share, max_episode_steps=-1, autoreset_mode="Disabled")
    if envs.device != "cpu":
        torch.cuda.set_device(envs.device)
    if "RANK" in os.environ:
        distributed.init_process_group("gloo" if envs.device == "cpu" else "nccl")

    # Each seed, rank and resumption has layouts of its own. Evaluation has the seeds below 2**32.
    seed = (args.seed + 1 << 64) + (RANK << 32) + start
    torch.manual_seed(args.seed)
    agent = Agent(args, envs, parts(envs.reset(seed=seed)[0], envs))
    if saved:
        agent.load_state_dict(saved["network"])
        for name, optimizer in agent.optimizers.items():  # its settings stay this run's
            moments = {"state": saved["optimizers"][name]["state"]}
            optimizer.load_state_dict(optimizer.state_dict() | moments)
        print(f"resuming {checkpoint} after {start} of {args.iterations} iterations")
    torch.manual_seed(hash((args.seed, RANK, start)))
    policy, inputs = agent.actor, ["state"]
    states = Memory(("state", "action", "reward", "next_state"), args.memory)
    memories = {states: (lambda: agent.update(states.draw(args.batch)), args.updates)}
    if args.cameras:
        policy, inputs = agent.pixels, ["proprio", *(f"{name}_rgb" for name in args.cameras)]
        images, batch = Memory(("state", *inputs), -(-args.memory // 5)), -(-args.batch // 2)
        count = -(-args.updates // 8)
        memories[images] = (lambda: agent.update_pixels(images.draw(batch), inputs), count)

    log = SummaryWriter(args.out, purge_step=start + 1) if RANK == 0 else None
    began = time.monotonic() - saved.get("seconds", 0)
    samples, updates = play(agent, inputs, envs, seed), []
    steps = range(start + 1, args.iterations + 1)
    for done in tqdm(steps, initial=start, total=args.iterations, disable=RANK > 0, mininterval=1):
        agent.observe(sample := next(samples))
        for memory, (update, count) in memories.items():
            memory.add(sample)
            if memory.added == WARM_UP:
                updates += [as_graph(update, envs.device)] * count
        for update in updates:
            update()

        if done % args.every == 0 or done == args.iterations:
            figures = {"success": evaluate(policy, inputs, test_envs, args.layouts)}
            if log:
                figures = {"seconds": (seconds := time.monotonic() - began), **figures}
                figures["reward"] = sample["reward"].mean().item() / REPEAT
                figures["failures"] = envs.diagnostics()["failures"]
                for name, value in figures.items():
                    log.add_scalar(name, value, done)
                log.flush()
                tqdm.write(f"{done}: " + ", ".join(f"{n} {x:.4g}" for n, x in figures.items()))
                adams = {name: each.state_dict() for name, each in agent.optimizers.items()}
                kept = {"network": agent.state_dict(), "optimizers": adams, "settings": settings}
                write_checkpoint(checkpoint, done=done, seconds=seconds, **kept)
                so101_envs.Policy.export(policy, envs, args.out / "policy.onnx", inputs)


if __name__ == "__main__":
    torch.set_float32_matmul_precision("high")
    torch.set_flush_denormal(True)  # the critics' least probabilities would slow a CPU down
    torch.backends.cudnn.benchmark = True
    try:
        train(parse())
    except ValueError as error:  # the environment's errors say what to do
        raise SystemExit(error) from error
    finally:
        if distributed.is_initialized():
            distributed.destroy_process_group()
