"""Learn to stack from two cameras and `proprio`, under "sim2real" randomization, by DAgger.

The student drives, and the expert labels every state that it reaches. The defaults suit one GPU.

    python examples/train_dagger.py               # run it again to resume
    torchrun --standalone --nproc-per-node 2 examples/train_dagger.py
    python examples/train_dagger.py --evaluate --backend mujoco
"""

import argparse
import os
import time
from pathlib import Path

import gymnasium as gym
import torch
from torch import distributed, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

import so101_envs

FORMAT = "so101_envs DAgger checkpoint, version 1"
CAMERAS = ("front", "wrist")
REPEAT = 4  # so 12.5 decisions a second
RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )

    def add(flag, default, text):
        parser.add_argument(flag, type=type(default), default=default, help=f"{text} ({default})")

    add("--out", Path("runs/dagger"), "folder for the checkpoint and TensorBoard's logs")
    add("--seed", 0, "of the network and the training layouts")
    add("--worlds", 2048, "for each rank")
    add("--iterations", 600, "each is one step of every world, and then the updates")
    add("--updates", 4, "in an iteration")
    add("--batch", 1024, "samples in an update, for each rank")
    add("--memory", 200, "iterations for which a sample is kept; it takes 25 kB")
    add("--width", 32, "channels of the first convolution")
    add("--learning-rate", 2e-3, "at its peak")
    add("--every", 60, "iterations between evaluations and checkpoints")
    add("--layouts", 2048, "in an evaluation")
    add("--backend", "auto", "auto, mujoco or warp")
    add("--model", "builtin", "builtin, cad or menagerie")
    parser.add_argument("--evaluate", action="store_true", help="only evaluate the checkpoint")
    args = parser.parse_args()
    for name, value in vars(args).items():
        if type(value) in (int, float) and (value < 0 or (value == 0 and name != "seed")):
            parser.error(f"--{name.replace('_', '-')} cannot be {value}")
    if args.layouts < RANKS or args.batch < 2:
        parser.error("--layouts must be at least the number of ranks, and --batch at least 2")
    return args


class Student(nn.Module):
    """From the images and `proprio` to an action, and to a guess at where the cubes are."""

    def __init__(self, width):
        super().__init__()
        self.eyes = nn.ModuleDict({f"{camera}_rgb": self.eye(width) for camera in CAMERAS})
        self.sense = nn.Sequential(nn.Linear(12, 8 * width), nn.SiLU())
        hidden = 16 * width
        self.head = nn.Sequential(
            *(nn.Linear(24 * width, hidden), nn.LayerNorm(hidden), nn.SiLU()),
            *(nn.Linear(hidden, hidden), nn.LayerNorm(hidden), nn.SiLU()),
            *(nn.Linear(hidden, hidden), nn.SiLU()),
            nn.Linear(hidden, 6 + 12),
        )

    @staticmethod
    def eye(width):
        layers, channels = [], 16
        for wider, stride in ((1, 2), (2, 1), (2, 2), (4, 2)):
            convolution = nn.Conv2d(channels, wider * width, 3, stride, 1, bias=False)
            channels = wider * width
            layers += [convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
        return nn.Sequential(
            *layers, nn.Flatten(), nn.Linear(16 * channels, 8 * width), nn.LayerNorm(8 * width)
        )

    def forward(self, obs):
        position, target = obs["proprio"].chunk(2, dim=1)
        # How far a target leads its joint tells of the joint's speed, and of a grasp.
        parts = [self.sense(torch.cat([2 * position, (target - position) / 0.04], dim=1))]
        with torch.autocast(position.device.type, torch.bfloat16, enabled=position.is_cuda):
            for name, eye in self.eyes.items():
                # Each 2x2 block of pixels becomes 16 channels, which suits tensor cores.
                blocks = nn.functional.pad(obs[name], (0, 1), value=128).view(-1, 32, 2, 32, 8)
                blocks = blocks.transpose(2, 3).reshape(-1, 32, 32, 16).permute(0, 3, 1, 2)
                blocks = blocks.to(torch.bfloat16 if position.is_cuda else torch.float32)
                parts.append(eye(blocks.sub_(128)))
        return self.head(torch.cat(parts, dim=1)).split([6, 12], dim=1)


def read_checkpoint(path):
    saved = torch.load(path, map_location="cpu", weights_only=True)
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


def load_policy(path):
    """A function from observations, NumPy or torch, to actions. It wants `action_repeat=4`."""
    saved = read_checkpoint(path)
    student = Student(saved["width"]).eval()
    student.load_state_dict(saved["network"])

    @torch.no_grad()
    def policy(obs):
        obs = {name: torch.as_tensor(part) for name, part in obs.items()}
        return student.to(obs["proprio"].device)(obs)[0]

    return policy


def make_envs(args, worlds, **keywords):
    gpu = torch.cuda.is_available() and args.backend != "mujoco"
    return gym.make_vec(
        "so101_envs/PickAndStack-v0",
        num_envs=worlds,
        backend=args.backend,
        device=f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if gpu else "cpu",
        model=args.model,
        cameras=CAMERAS,
        randomization="sim2real",
        action_repeat=REPEAT,
        on_failure="truncate",
        output="torch",
        **keywords,
    )


@torch.no_grad()
def evaluate(policy, envs, layouts):
    """The share of the layouts that are stacked within the task's 8 s, and their mean time."""
    obs, _ = envs.reset(seed=list(range(RANK, layouts, RANKS)))
    running = torch.ones(envs.num_envs, dtype=torch.bool, device=envs.unwrapped.device)
    totals = torch.zeros(2, device=running.device)
    for step in range(1, 400 // REPEAT + 1):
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
    offsets = torch.cat([obs["state"][:, layout[n]] for n in ("grasp_to_red", "red_to_blue")], 1)
    seen = {name: part for name, part in obs.items() if name != "state"}
    cubes = torch.cat([offsets / 0.1, torch.tanh(offsets / 0.03)], dim=1)  # coarse and fine
    return seen | {"action": expert.act(), "cubes": cubes}


def train(args, test_envs, checkpoint):
    saved = read_checkpoint(checkpoint) if checkpoint.exists() else {}
    start, spent = saved.get("done", 0), saved.get("seconds", 0)
    width = saved.get("width", args.width)
    envs = make_envs(args, args.worlds, include_state=True, max_episode_steps=60)
    expert, device = so101_envs.Expert(envs), envs.unwrapped.device
    # Each seed, rank and resumption has layouts of its own. Evaluation has the seeds below 2**32.
    obs, _ = envs.reset(seed=(args.seed + 1 << 64) + (RANK << 32) + start)

    torch.manual_seed(args.seed)
    student = Student(width).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(student.parameters(), betas=(0.9, 0.98), fused=True)
    if saved:
        student.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        print(f"resuming {checkpoint} after {start} of {args.iterations} iterations")
    learner = student
    if distributed.is_initialized():
        learner = nn.parallel.DistributedDataParallel(student)
    torch.manual_seed(hash((args.seed, RANK, start)))
    sample = labelled(obs, expert, envs.unwrapped.observation_layout)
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
            action, cubes = learner(batch)
            action_loss = nn.functional.smooth_l1_loss(action, batch["action"], beta=0.2)
            cubes_loss = nn.functional.smooth_l1_loss(cubes, batch["cubes"], beta=0.05)
            optimizer.zero_grad()
            (action_loss + 0.5 * cubes_loss).backward()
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
                    "cubes_loss": cubes_loss.item(),
                    "failures": envs.unwrapped.diagnostics()["failures"],
                }
                for name, value in figures.items():
                    log.add_scalar(name, value, done)
                log.flush()
                tqdm.write(f"{done}: " + ", ".join(f"{n} {x:.4g}" for n, x in figures.items()))
                states = {"network": student.state_dict(), "optimizer": optimizer.state_dict()}
                write_checkpoint(checkpoint, done=done, seconds=seconds, width=width, **states)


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
