"""Learn any task that has an expert from cameras and `proprio`, by DAgger.

The student drives, and the expert labels every state that it reaches.

    python examples/train_dagger.py               # run it again to resume
    torchrun --standalone --nproc-per-node 2 examples/train_dagger.py
    python examples/train_dagger.py --evaluate --backend mujoco
"""

import argparse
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

FORMAT = "so101_envs DAgger checkpoint, version 2"
# What a resumed run cannot change, with its defaults.
SHAPING = {"task": "PickAndStack-v0", "cameras": ["front", "wrist"], "resolution": 64}
REPEAT = 4  # so 12.5 decisions a second
RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )

    def add(flag, default, text, on_cpu=None):
        default = default if torch.cuda.is_available() or on_cpu is None else on_cpu
        parser.add_argument(flag, type=type(default), default=default, help=f"{text} ({default})")

    add("--task", SHAPING["task"], "an ID, or FILE.py:NAME")
    add("--out", Path("runs/dagger"), "for policy.onnx, the checkpoint and TensorBoard's logs")
    add("--seed", 0, "of the network and the training layouts")
    parser.add_argument("--cameras", nargs="+", default=SHAPING["cameras"], help="(front wrist)")
    add("--resolution", SHAPING["resolution"], "of each camera; an even number")
    add("--randomization", "sim2real", "a preset, a file or none")
    parser.add_argument("--servo", help="a preset, or a file from identify (the task's own)")
    add("--worlds", 2048, "for each rank", 32)
    add("--iterations", 600, "each is one step of every world, and then the updates")
    add("--updates", 4, "in an iteration")
    add("--batch", 1024, "samples in an update, for each rank", 64)
    add("--memory", 200, "iterations for which a sample is kept; it takes 25 kB")
    add("--width", 32, "channels of the first convolution", 8)
    add("--learning-rate", 2e-3, "at its peak")
    add("--every", 60, "iterations between evaluations and checkpoints")
    add("--layouts", 2048, "in an evaluation", 64)
    add("--backend", "auto", "auto, fused, warp or mujoco")
    add("--model", "builtin", "builtin, cad, menagerie or an MJCF file")
    parser.add_argument("--evaluate", action="store_true", help="only evaluate the checkpoint")
    args = parser.parse_args()
    for name, value in vars(args).items():
        if type(value) in (int, float) and (value < 0 or (value == 0 and name != "seed")):
            parser.error(f"--{name.replace('_', '-')} cannot be {value}")
    if args.layouts < RANKS or args.batch < 2:
        parser.error("--layouts must be at least the number of ranks, and --batch at least 2")
    if args.resolution % 2:
        parser.error(f"--resolution must be even, not {args.resolution}")
    return args


class Student(nn.Module):
    """From the images and `proprio` to an action, and to a guess at where the objects are."""

    def __init__(self, width, cameras, resolution, guesses):
        super().__init__()
        self.eyes = nn.ModuleDict({f"{name}_rgb": self.eye(width, resolution) for name in cameras})
        self.inputs, self.side = ["proprio", *self.eyes], resolution // 2
        self.sense = nn.Sequential(nn.Linear(12, 8 * width), nn.SiLU())
        hidden = 16 * width
        self.head = nn.Sequential(
            *(nn.Linear(8 * width * len(self.inputs), hidden), nn.LayerNorm(hidden), nn.SiLU()),
            *(nn.Linear(hidden, hidden), nn.LayerNorm(hidden), nn.SiLU()),
            *(nn.Linear(hidden, hidden), nn.SiLU()),
            nn.Linear(hidden, 6 + guesses),
        )

    @staticmethod
    def eye(width, resolution):
        layers, channels, side = [], 16, resolution // 2
        for wider, stride in ((1, 2), (2, 1), (2, 2), (4, 2)):
            convolution = nn.Conv2d(channels, wider * width, 3, stride, 1, bias=False)
            channels, side = wider * width, -(-side // stride)
            layers += [convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
        flat = nn.Linear(side * side * channels, 8 * width)
        return nn.Sequential(*layers, nn.Flatten(), flat, nn.LayerNorm(8 * width))

    def forward(self, obs):
        position, target = obs["proprio"].chunk(2, dim=1)
        # How far a target leads its joint tells of the joint's speed, and of a grasp.
        parts = [self.sense(torch.cat([2 * position, (target - position) / 0.04], dim=1))]
        with torch.autocast(position.device.type, torch.bfloat16, enabled=position.is_cuda):
            for name, eye in self.eyes.items():
                # Each 2x2 block of pixels becomes 16 channels, which suits tensor cores.
                blocks, n = nn.functional.pad(obs[name], (0, 1), value=128), self.side
                blocks = blocks.view(-1, n, 2, n, 8).transpose(2, 3)
                blocks = blocks.reshape(-1, n, n, 16).permute(0, 3, 1, 2)
                blocks = blocks.to(torch.bfloat16 if position.is_cuda else torch.float32)
                parts.append(eye(blocks.sub_(128)))
        outputs = self.head(torch.cat(parts, dim=1))
        return outputs[:, :6], outputs[:, 6:]


class Actor(nn.Module):
    """The student as `Policy.export` wants it: from its inputs, in order, to the action."""

    def __init__(self, student):
        super().__init__()
        self.student = student

    def forward(self, *inputs):
        return self.student(dict(zip(self.student.inputs, inputs, strict=True)))[0]


def read_checkpoint(path):
    try:
        with zipfile.ZipFile(path) as archive:
            if part := archive.testzip():  # torch.load does not look at the checksums
                raise ValueError(f"{part} fails its checksum")
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file can raise almost anything
        raise SystemExit(f"cannot read the checkpoint {path}: {error}") from error
    if not isinstance(saved, dict) or saved.get("format") not in (FORMAT, FORMAT[:-1] + "1"):
        raise SystemExit(f"{path} is not a {FORMAT}")
    return {"settings": SHAPING | {"width": saved["width"]}} | saved  # version 1 has no settings


def compare_settings(args, saved, path):
    for name, value in saved.get("settings", {}).items():
        if (now := getattr(args, name)) != value:
            change = f"{path} had --{name.replace('_', '-')} {value}, not {now}"
            if name in SHAPING:
                raise SystemExit(f"{change}; for a new run, name another --out")
            print(change + "; the network keeps its own" * (name == "width"))


def write_checkpoint(path, **saved):
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        torch.save({"format": FORMAT, **saved}, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def load_policy(path):
    """A function from observations, NumPy or torch, to actions. It wants `action_repeat=4`."""
    saved = read_checkpoint(path)
    eyes = [key.split(".")[1] for key in saved["network"] if key.startswith("eyes.")]
    cameras = dict.fromkeys(name.removesuffix("_rgb") for name in eyes)
    shape = (saved["width"], cameras, saved["settings"]["resolution"])
    student = Student(*shape, guesses=len(saved["network"]["head.8.bias"]) - 6).eval()
    student.load_state_dict(saved["network"])

    @torch.no_grad()
    def policy(obs):
        obs = {name: torch.as_tensor(part) for name, part in obs.items()}
        return student.to(obs["proprio"].device)(obs)[0]

    return policy


def make_envs(args, worlds, **keywords):
    gpu = torch.cuda.is_available() and args.backend != "mujoco"
    return gym.make_vec(
        so101_envs.tasks.get(args.task).name,
        num_envs=worlds,
        backend=args.backend,
        device=f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if gpu else "cpu",
        model=args.model,
        servo=args.servo,
        cameras=args.cameras,
        resolution=args.resolution,
        randomization=None if args.randomization == "none" else args.randomization,
        action_repeat=REPEAT,
        on_failure="truncate",
        output="torch",
        **keywords,
    )


@torch.no_grad()
def evaluate(policy, envs, layouts):
    """The share of the layouts that succeed within the task's time limit, and their mean time."""
    obs, _ = envs.reset(seed=list(range(RANK, layouts, RANKS)))
    running = torch.ones(envs.num_envs, dtype=torch.bool, device=envs.unwrapped.device)
    totals = torch.zeros(2, device=running.device)
    for step in range(1, gym.spec(envs.unwrapped.task.name).max_episode_steps // REPEAT + 1):
        obs, _, terminated, truncated, _ = envs.step(policy(obs))
        totals += (running & terminated).sum() * totals.new_tensor([1, step * REPEAT / 50])
        running &= ~(terminated | truncated)
        if not running.any():
            break
    if distributed.is_initialized():
        distributed.all_reduce(totals)
    return totals[0].item() / layouts, (totals[1] / totals[0]).item()


def labelled(obs, expert, layout):
    """A sample for each world. The true state is a label only: the student is never shown it."""
    names = [name for name in layout if "_to_" in name] or ["grasp_pos"]
    offsets = torch.cat([obs["state"][:, layout[name]] for name in names], 1)
    seen = {name: part for name, part in obs.items() if name != "state"}
    offsets = torch.cat([offsets / 0.1, torch.tanh(offsets / 0.03)], dim=1)  # coarse and fine
    return seen | {"action": expert.act(), "offsets": offsets}


def train(args, test_envs, checkpoint):
    saved = read_checkpoint(checkpoint) if checkpoint.exists() else {}
    compare_settings(args, saved, checkpoint)
    start, spent = saved.get("done", 0), saved.get("seconds", 0)
    width = saved.get("width", args.width)
    episode = gym.spec(test_envs.unwrapped.task.name).max_episode_steps * 6 // (10 * REPEAT)
    envs = make_envs(args, args.worlds, include_state=True, max_episode_steps=max(episode, 1))
    expert, device = so101_envs.Expert(envs), envs.unwrapped.device
    # Each seed, rank and resumption has layouts of its own. Evaluation has the seeds below 2**32.
    obs, _ = envs.reset(seed=(args.seed + 1 << 64) + (RANK << 32) + start)

    torch.manual_seed(args.seed)
    sample = labelled(obs, expert, envs.unwrapped.observation_layout)
    cameras = envs.unwrapped.config.camera_names
    student = Student(width, cameras, args.resolution, sample["offsets"].shape[1])
    student.to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(student.parameters(), betas=(0.9, 0.98), fused=True)
    if saved:
        student.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        print(f"resuming {checkpoint} after {start} of {args.iterations} iterations")
    learner = student
    if distributed.is_initialized():
        learner = nn.parallel.DistributedDataParallel(student)
    torch.manual_seed(hash((args.seed, RANK, start)))
    memory = {name: x.new_empty(args.memory, *x.shape) for name, x in sample.items()}

    log = SummaryWriter(args.out, purge_step=start + 1) if RANK == 0 else None
    began = time.monotonic() - spent
    steps = range(start + 1, args.iterations + 1)
    for done in tqdm(steps, initial=start, total=args.iterations, disable=RANK > 0, mininterval=1):
        for name, part in labelled(obs, expert, envs.unwrapped.observation_layout).items():
            memory[name][(done - start - 1) % args.memory] = sample[name] = part
        with torch.no_grad():
            action = student.eval()(obs)[0]
        # The expert drives at first, and hands the worlds over one by one.
        helped = int(args.worlds * max(0, 1 - 5 * done / args.iterations))
        action[:helped] = sample["action"][:helped]
        obs = envs.step(action)[0]

        student.train()
        rate = min(done / 25, 1, 2 * (1 - (done - 1) / args.iterations))
        optimizer.param_groups[0]["lr"] = args.learning_rate * rate
        kept = min(done - start, args.memory) * args.worlds
        for rows in torch.randint(kept, (args.updates, args.batch), device=device):
            batch = {name: part.flatten(0, 1)[rows] for name, part in memory.items()}
            action, offsets = learner(batch)
            action_loss = nn.functional.smooth_l1_loss(action, batch["action"], beta=0.2)
            offsets_loss = nn.functional.smooth_l1_loss(offsets, batch["offsets"], beta=0.05)
            optimizer.zero_grad()
            (action_loss + 0.5 * offsets_loss).backward()
            nn.utils.clip_grad_norm_(student.parameters(), 1.0)
            optimizer.step()

        if done % args.every == 0 or done == args.iterations:
            student.eval()
            success, duration = evaluate(lambda obs: student(obs)[0], test_envs, args.layouts)
            if log:
                seconds = time.monotonic() - began
                figures = {
                    "seconds": seconds,
                    "success": success,
                    "seconds_to_stack": duration,
                    "action_loss": action_loss.item(),
                    "cubes_loss": offsets_loss.item(),
                    "failures": envs.unwrapped.diagnostics()["failures"],
                }
                for name, value in figures.items():
                    log.add_scalar(name, value, done)
                log.flush()
                tqdm.write(f"{done}: " + ", ".join(f"{n} {x:.4g}" for n, x in figures.items()))
                states = {"network": student.state_dict(), "optimizer": optimizer.state_dict()}
                states["settings"] = vars(args) | {"width": width}
                del states["settings"]["out"]
                write_checkpoint(checkpoint, done=done, seconds=seconds, width=width, **states)
                exported = args.out / "policy.onnx"
                so101_envs.Policy.export(Actor(student), envs, exported, student.inputs)


def main():
    args = parse()
    checkpoint = args.out / "checkpoint.pt"
    if args.evaluate and not checkpoint.exists():
        raise SystemExit(f"there is no {checkpoint} to evaluate")
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark = True
    share = len(range(RANK, args.layouts, RANKS))
    test_envs = make_envs(args, share, max_episode_steps=-1, autoreset_mode="Disabled")
    gpu = test_envs.unwrapped.device != "cpu"
    if gpu:
        torch.cuda.set_device(test_envs.unwrapped.device)
    if "RANK" in os.environ:
        distributed.init_process_group("nccl" if gpu else "gloo")
    if args.evaluate:
        success, duration = evaluate(load_policy(checkpoint), test_envs, args.layouts)
        if RANK == 0:
            print(
                f"success {success:.1%} of {args.layouts} layouts, in {duration:.2f} s on average"
            )
    else:
        train(args, test_envs, checkpoint)
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
