"""Learn any task from its reward alone, with no expert, by soft actor-critic (SAC).

    python examples/train_sac.py --task Lift-v1   # run it again to resume
    python examples/train_sac.py --task examples/custom_task.py:TASK --out runs/mine
    python examples/train_sac.py --cameras front wrist --randomization sim2real --out runs/pixels
    torchrun --standalone --nproc-per-node 2 examples/train_sac.py

SAC learns from the true state. With cameras, a second actor learns beside it, from the first actor
and the critic, and sees only the images and `proprio`. That one becomes policy.onnx.

Each network learns from a moving average of the others, which changes only between iterations. So
on a GPU they all learn at once, while the worlds take their next step.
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
AVERAGING, PIXEL_AVERAGING = 0.5, 0.02  # how much of the way an average goes in an iteration
ATOMS = 104  # the critic gives a probability for each of this many returns
ROUND = 10  # decisions between the times at which episodes may end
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
    add("--worlds", 2048, "for each rank", 128)
    add("--iterations", 6000, "at most; each is one step of every world, and the updates")
    add("--goal", 0.99, "stop when an evaluation has this success; above 1, never")
    add("--episode", 50, "decisions in a training episode, at most")
    add("--updates", 16, "of the critic in an iteration; the actors get fewer", 8)
    add("--batch", 4096, "samples in an update, for each rank", 256)
    add("--memory", 500, "iterations for which a sample is kept; its images, for a third of that")
    add("--width", 256, "of the actor's layers; the critic's are twice that", 96)
    add("--learning-rate", 1e-3, "of Adam")
    add("--entropy", 0.3, "that exploration keeps for each action; at 0.69 it would be uniform")
    add("--every", 250, "iterations between evaluations and checkpoints", 100)
    add("--layouts", 2048, "in an evaluation", 128)
    args = parser.parse_args()
    for name, value in vars(args).items():
        too_small = type(value) in (int, float) and (value < 0 or (value == 0 and name != "seed"))
        if value >= 0.69 if name == "entropy" else too_small:
            parser.error(f"--{name.replace('_', '-')} cannot be {value}")
    if args.layouts < RANKS or args.batch < 8:
        parser.error("--layouts must be at least the number of ranks, and --batch at least 8")
    if args.resolution % 2:
        parser.error(f"--resolution must be even, not {args.resolution}")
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
        self.register_buffer("moments", torch.zeros(2, self.width))
        self.register_buffer("count", torch.zeros(()))

    def with_leads(self, x):
        """How far each target leads its joint tells of its load, and so of a grasp."""
        return torch.cat([x, x[:, self.servos : 2 * self.servos] - x[:, : self.servos]], 1)

    def observe(self, x):
        x = self.with_leads(x)
        self.count += 1
        self.moments += (torch.stack([x, x * x]).mean(1) - self.moments) / self.count

    def forward(self, x):
        mean, squares = self.moments[0], self.moments[1]
        spread = (squares - mean * mean).clamp(min=1e-4).sqrt()
        return ((self.with_leads(x) - mean) / spread).clamp(-5, 5)


def network(inputs, width, outputs):
    layers, size = [nn.ZeroPad1d((0, -inputs % 8))], inputs + -inputs % 8  # for tensor cores
    for _ in range(3):
        layers += [nn.Linear(size, width), nn.LayerNorm(width, elementwise_affine=False), nn.ReLU()]
        size = width
    return nn.Sequential(*layers, nn.Linear(width, outputs))


class Actor(nn.Module):
    """From the state to its best action. `sample` explores, from a state that is scaled already."""

    def __init__(self, scaler, actions, width):
        super().__init__()
        self.scaler, self.layers = scaler, network(scaler.width, width, 2 * actions)
        self.log_alpha = nn.Parameter(torch.tensor(-4.0))

    def forward(self, state):
        return self.layers(self.scaler(state)).chunk(2, 1)[0].tanh()

    def sample(self, x):
        mean, spread = self.layers(x).chunk(2, 1)
        log_deviation, noise = 2.5 * spread.tanh() - 2, torch.randn_like(mean)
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
    def eye(resolution, width):
        layers, channels, side = [], 16, resolution // 2
        for share, stride in ((8, 2), (4, 1), (4, 2), (2, 2)):
            convolution = nn.Conv2d(channels, -(-width // share), 3, stride, 1, bias=False)
            channels, side = convolution.out_channels, -(-side // stride)
            layers += [convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
        flat = nn.Linear(channels * side * side, width)
        return nn.Sequential(*layers, nn.Flatten(), flat, nn.LayerNorm(width))

    def guess(self, proprio, *images):
        parts, n = [self.scaler(proprio)], images[0].shape[1] // 2
        with torch.autocast("cuda", torch.bfloat16, proprio.is_cuda, cache_enabled=False):
            for eye, image in zip(self.eyes, images, strict=True):
                # Each 2x2 block of pixels becomes 16 channels, which suits tensor cores.
                blocks = nn.functional.pad(image, (0, 1), value=128).view(-1, n, 2, n, 8)
                blocks = blocks.transpose(2, 3).reshape(-1, n, n, 16).permute(0, 3, 1, 2)
                blocks = blocks.to(torch.bfloat16 if proprio.is_cuda else torch.float32)
                parts.append(eye(blocks.sub_(128)))
        action, state = self.layers(torch.cat(parts, 1)).split(self.outputs, 1)
        return action.tanh(), state

    def forward(self, proprio, *images):
        return self.guess(proprio, *images)[0]


class Networks(nn.Module):
    """Everything that is learned. The critic counts rewards from the least seen to the most."""

    def __init__(self, args, envs, sample):
        super().__init__()
        actions, servos = envs.single_action_space.shape[0], sample["proprio"].shape[1] // 2
        self.scaler = Scaler(sample["state"].shape[1], servos)
        self.actor = Actor(self.scaler, actions, args.width)
        self.critic = network(self.scaler.width + actions, 2 * args.width, ATOMS)
        sizes = (args.resolution, [actions, self.scaler.width], args.width)
        cameras = len(envs.config.camera_names)
        self.pixels = PixelActor(2 * servos, cameras, *sizes) if cameras else None
        self.register_buffer("atoms", torch.linspace(-0.05, 1.05, ATOMS) / (1 - GAMMA))
        self.register_buffer("rewards", REPEAT * (envs.task.worst_reward + torch.tensor([0, 1.0])))

    def observe(self, sample):
        self.scaler.observe(sample["state"])
        if self.pixels:
            self.pixels.scaler.observe(sample["proprio"])
        self.rewards.copy_(torch.stack(torch.cat([self.rewards, sample["reward"]]).aminmax()))

    def chances(self, x, action):
        return self.critic(torch.cat([x, action], 1)).softmax(1)

    def value(self, x, action):
        return (self.chances(x, action) @ self.atoms).mean()


class Agent:
    """The networks, their moving average, and an iteration's updates of each network."""

    def __init__(self, args, envs, sample):
        self.args, self.live = args, Networks(args, envs, sample).to(envs.device)
        self.average = copy.deepcopy(self.live).requires_grad_(False).eval()
        names = [name for name, x in self.live.state_dict().items() if x.is_floating_point()]
        names = [name for name in names if not name.startswith("scaler.")]  # the actor has it too
        self.weights = [[*map(net.state_dict().get, names)] for net in (self.average, self.live)]
        self.rates = [PIXEL_AVERAGING if "pixels." in name else AVERAGING for name in names]
        options = {"betas": (0.9, 0.99), "fused": True, "capturable": envs.device != "cpu"}
        self.optimizers = {
            name: torch.optim.Adam([*net.parameters()], args.learning_rate, **options)
            for name in ("critic", "actor", "pixels")
            if (net := getattr(self.live, name))
        }

    def update_average(self):
        average, live = self.weights
        if RANKS > 1:  # each rank has learned by itself for an iteration
            flat = mean_over_ranks(torch.cat([x.flatten() for x in live]))
            for x, part in zip(live, flat.split([x.numel() for x in live]), strict=True):
                x.copy_(part.view_as(x))
        torch._foreach_lerp_(average, live, self.rates)

    def descend(self, name, loss):
        self.optimizers[name].zero_grad()
        loss.backward()
        self.optimizers[name].step()

    def update_critic(self, memory):
        average, size = self.average, self.args.batch
        batch, atoms = memory.sample(self.args.updates * size), average.atoms
        after, (least, most) = average.scaler(batch["next_state"]), average.rewards
        chances = average.chances(after, average.actor.sample(after)[0])
        returns = (batch["reward"][:, None] - least) / (most - least) + GAMMA * atoms
        # Each return falls between two atoms, which share its probability.
        place = ((returns - atoms[0]) / (atoms[1] - atoms[0])).clamp(0, ATOMS - 1.001)
        below, upper = place.long(), chances * place.frac()
        wanted = torch.zeros_like(chances).scatter_add_(1, below, chances - upper)
        wanted.scatter_add_(1, below + 1, upper)
        taken = torch.cat([average.scaler(batch["state"]), batch["action"]], 1)
        for x, target in zip(taken.split(size), wanted.split(size), strict=True):
            self.descend("critic", nn.functional.cross_entropy(self.live.critic(x), target))

    def update_actor(self, memory):
        average, actor, size = self.average, self.live.actor, self.args.batch
        batch = memory.sample(-(-self.args.updates // 2) * size)
        for x in average.scaler(batch["state"]).split(size):
            action, log_density = actor.sample(x)
            value, entropy = average.value(x, action), -log_density.mean()
            # The weight of entropy is learned too: it rises while there is too little.
            surplus = entropy.detach() - self.args.entropy * action.shape[1]
            bonus = actor.log_alpha.detach().exp() * entropy
            self.descend("actor", actor.log_alpha * surplus - value - bonus)

    def update_pixels(self, memory):
        average, distance = self.average, nn.SmoothL1Loss(beta=0.1)
        for _ in range(-(-self.args.updates // 4)):
            state, *inputs = memory.sample(self.args.batch // 4).values()
            x, (action, guess) = average.scaler(state), self.live.pixels.guess(*inputs)
            value, imitation = average.value(x, action), distance(action, average.actor(state))
            self.descend("pixels", imitation + distance(guess, x) - value)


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

    def sample(self, count):
        rows = torch.randint(2**62, (count,), device=self.size.device) % self.size
        return {name: part.flatten(0, 1)[rows] for name, part in self.parts.items()}


class Job:
    """A network's updates. On CUDA they are one graph, which runs on a stream of its own."""

    def __init__(self, update, memory):
        self.run, self.stream = lambda: update(memory), None
        if memory.size.is_cuda:
            self.stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
            self.start()  # this makes Adam's state, and chooses the convolutions' kernels
            with torch.cuda.graph(graph, stream=self.stream):
                self.run()
            self.run = graph.replay

    def start(self):
        if not self.stream:
            return self.run()
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            self.run()

    def finish(self):
        if self.stream:
            torch.cuda.current_stream().wait_stream(self.stream)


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
        **{"action_repeat": REPEAT, "autoreset_mode": "Disabled", "on_failure": "truncate"},
        **{"output": "torch", **keywords},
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
def play(networks, inputs, envs, seed):
    """Yield a sample from each world, step after step. Any pixel actor drives a third of them.

    An episode goes on for a while after its success, so that the actors learn to leave it alone.
    """
    seen = parts(envs.reset(seed=seed)[0], envs)
    while True:
        for _ in range(ROUND):
            action = networks.actor.sample(networks.scaler(seen["state"]))[0]
            if networks.pixels:
                action[::3] = networks.pixels(*(seen[name][::3] for name in inputs))
            obs, reward, _, truncated, info = envs.step(action)
            before, seen = seen, parts(obs, envs)
            yield before | {"action": action, "reward": reward, "next_state": seen["state"]}
        over = truncated | (info["is_success"] & (torch.rand_like(reward) < 0.8))
        if over.any():
            seen = parts(envs.reset(options={"reset_mask": over})[0], envs)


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
    envs = make_envs(args, args.worlds, max_episode_steps=args.episode, terminate_on_success=False)
    share = len(range(RANK, args.layouts, RANKS))
    test_envs = make_envs(args, share, max_episode_steps=-1)
    if envs.device != "cpu":
        torch.cuda.set_device(envs.device)
    if "RANK" in os.environ:
        distributed.init_process_group("gloo" if envs.device == "cpu" else "nccl")

    # Each seed, rank and resumption has layouts of its own. Evaluation has the seeds below 2**32.
    seed = (args.seed + 1 << 64) + (RANK << 32) + start
    torch.manual_seed(args.seed)
    agent = Agent(args, envs, parts(envs.reset(seed=seed)[0], envs))
    if saved:
        agent.live.load_state_dict(saved["network"])
        agent.average.load_state_dict(saved["network"])
        for name, optimizer in agent.optimizers.items():  # its settings stay this run's
            moments = {"state": saved["optimizers"][name]["state"]}
            optimizer.load_state_dict(optimizer.state_dict() | moments)
        print(f"resuming {checkpoint} after {start} of {args.iterations} iterations")
    torch.manual_seed(hash((args.seed, RANK, start)))
    policy, inputs = agent.average.actor, ["state"]
    memories = [states := Memory(("state", "action", "reward", "next_state"), args.memory)]
    updates = {agent.update_critic: states, agent.update_actor: states}
    if cameras := envs.config.camera_names:
        policy, inputs = agent.average.pixels, ["proprio", *(f"{name}_rgb" for name in cameras)]
        memories.append(Memory(("state", *inputs), -(-args.memory // 3)))
        updates[agent.update_pixels] = memories[-1]

    log = SummaryWriter(args.out, purge_step=start + 1) if RANK == 0 else None
    began = time.monotonic() - saved.get("seconds", 0)
    samples, jobs = play(agent.average, inputs, envs, seed), []
    steps = range(start + 1, args.iterations + 1)
    for done in tqdm(steps, initial=start, total=args.iterations, disable=RANK > 0, mininterval=1):
        for job in jobs:
            job.start()
        sample = next(samples)
        for job in jobs:
            job.finish()
        for memory in memories:
            memory.add(sample)
        agent.live.observe(sample)
        if states.added == WARM_UP:
            jobs = [Job(update, memory) for update, memory in updates.items()]
        agent.update_average()

        if done % args.every == 0 or done == args.iterations:
            success = evaluate(policy, inputs, test_envs, args.layouts)
            if log:
                figures = {"seconds": (seconds := time.monotonic() - began), "success": success}
                figures["reward"] = sample["reward"].mean().item() / REPEAT
                figures["failures"] = envs.diagnostics()["failures"]
                for name, value in figures.items():
                    log.add_scalar(name, value, done)
                log.flush()
                tqdm.write(f"{done}: " + ", ".join(f"{n} {x:.4g}" for n, x in figures.items()))
                adams = {name: each.state_dict() for name, each in agent.optimizers.items()}
                kept = {"network": agent.average.state_dict(), "optimizers": adams}
                write_checkpoint(checkpoint, done=done, seconds=seconds, settings=settings, **kept)
                so101_envs.Policy.export(policy, envs, args.out / "policy.onnx", inputs)
            if success >= args.goal:
                break


if __name__ == "__main__":
    torch.set_float32_matmul_precision("high")
    torch.set_flush_denormal(True)  # the critic's least probabilities would slow a CPU down
    torch.backends.cudnn.benchmark = True
    try:
        train(parse())
    except ValueError as error:  # the environment's errors say what to do
        raise SystemExit(error) from error
    finally:
        if distributed.is_initialized():
            distributed.destroy_process_group()
