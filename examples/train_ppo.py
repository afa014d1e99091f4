"""Learn a task from the state vector, by PPO on the dense reward.

By default it starts from random weights and copies no action of the expert's, but the expert plays
the opening of some episodes, so that every stage is seen early. The defaults suit the machine.

    python examples/train_ppo.py                  # run it again to resume
    python examples/train_ppo.py --clone 20 --iterations 40 --out runs/cloned
    torchrun --standalone --nproc-per-node 2 examples/train_ppo.py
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

FORMAT = "so101_envs PPO checkpoint, version 3"
FIXED_ON_RESUME = ("task", "setup", "model", "servo", "seed", "width")
TEST_SEED = 2**31  # the first that evaluations use; `so101-envs evaluate` never does
REPEAT = 4  # so 12.5 decisions a second
EPISODE = 48  # decisions in a training episode; the expert needs about 20
CLIP, TARGET_KL, LAMBDA, VALUE_SCALE = 0.2, 0.02, 0.9, 2
RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )

    def add(flag, default, text, on_cpu=None):
        default = default if torch.cuda.is_available() or on_cpu is None else on_cpu
        parser.add_argument(flag, type=type(default), default=default, help=f"{text} ({default})")

    add("--task", "PickAndStack-v1", "an ID, or FILE.py:NAME")
    parser.add_argument("--setup", help="a TOML file of the environment's keywords")
    add("--out", Path("runs/ppo"), "for policy.onnx, the checkpoint and TensorBoard's logs")
    add("--seed", 0, "of the networks and the training layouts")
    add("--worlds", 4096, "for each rank", 256)
    add("--iterations", 140, "each is a rollout, and then the updates")
    add("--clone", 0, "of those, how many first imitate the expert, by DAgger")
    add("--openings", 0.6, "share of the episodes that the expert opens")
    add("--steps", 12, "decisions in a rollout")
    add("--epochs", 4, "passes over a rollout")
    add("--minibatches", 6, "in a pass")
    add("--width", 256, "of the hidden layers")
    add("--gamma", 0.9, "the discount for each decision")
    add("--entropy", 0.002, "its weight in the loss")
    add("--every", 10, "iterations between evaluations and checkpoints")
    add("--layouts", 2048, "in an evaluation", 64)
    for keyword in ("backend", "model", "servo"):
        parser.add_argument(f"--{keyword}", help="as the environment's keyword")
    args = parser.parse_args()
    for name, value in vars(args).items():
        may_be_zero = name in ("seed", "clone", "openings", "entropy")
        if type(value) in (int, float) and (value < 0 or (value == 0 and not may_be_zero)):
            parser.error(f"--{name} cannot be {value}")
    if args.openings > 1:
        parser.error(f"--openings is a share, from 0 to 1, not {args.openings}")
    if args.layouts < RANKS or args.worlds * args.steps < args.minibatches:
        parser.error("each rank needs a layout to evaluate, and each minibatch a sample")
    return args


def features(state, layout):
    """The state at a scale of about 1, as seen along the arm, with a cube's faces all alike."""
    part = {name: state[:, columns] for name, columns in layout.items()}
    if "red_to_blue" not in part or "green_pos" in part:  # any other task is only rescaled
        part["lead"] = (part["joint_target"] - part["joint_pos"]) / 0.06
        lengths = [n for n in part if "_to_" in n or (n.endswith("_pos") and n != "joint_pos")]
        return torch.cat([x * (10 if n in lengths else 1) for n, x in part.items()], 1).clamp(-5, 5)
    up = state.new_tensor([0, 0, 1]).expand(state.shape[0], 3)
    # The cube's axes, as rows, from its quaternion.
    w, xyz = part["red_quat"][:, None, :1], part["red_quat"][:, None, 1:]
    unit = torch.eye(3, device=state.device)[None]
    axes = unit + 2 * torch.linalg.cross(xyz, torch.linalg.cross(xyz, unit) + w * unit)
    # For each of two directions, a smooth version of the nearest face's normal.
    directions = torch.stack([part["grasp_opening"], up], dim=1)
    faces = (directions @ axes.transpose(1, 2)) ** 3 @ axes
    to_goal = part["red_to_blue"] + 0.044 * up
    vectors = [
        *(10 * v for v in (part["grasp_pos"] - 0.05 * up, part["grasp_to_red"], to_goal)),
        *(part["grasp_approach"], part["grasp_opening"], *(4 * (faces - directions)).unbind(1)),
        *(40 * part["grasp_to_red"], 50 * to_goal, 4 * part["red_linvel"]),
        *(10 * part["blue_linvel"], part["red_angvel"] / 4),
    ]
    ahead = nn.functional.normalize(part["grasp_pos"] * (1 - up))
    turned = torch.stack(vectors, 1) @ torch.stack([ahead, torch.linalg.cross(up, ahead), up], 2)
    scalars = [
        *(part["joint_pos"], (part["joint_target"] - part["joint_pos"]) / 0.06),
        *(part["joint_vel"] / 2, 10 * part["joint_pos"][:, -1:] - 5, part["settled"]),
        *(30 * part[cube][:, 2:] - 1 for cube in ("red_pos", "blue_pos")),
    ]
    return torch.cat(
        [turned[:, :7].flatten(1), turned[:, 7:].tanh().flatten(1), *scalars], 1
    ).clamp(-5, 5)


class Agent(nn.Module):
    """From features to the action's mean and deviation, and the state's value.

    The deviation depends on the state: noise that is enough to find the grasp would topple the
    stack, and teach the policy to pin red down instead of letting go.
    """

    def __init__(self, inputs, width, deviation=0.25):
        super().__init__()
        self.actor, self.critic = (self.network(inputs, width, n) for n in (12, 1))
        self.log_deviation = nn.Parameter((deviation * torch.tensor([1, 1, 1, 1, 1, 2])).log())

    @staticmethod
    def network(inputs, width, outputs):
        last = nn.Linear(width, outputs)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        return nn.Sequential(
            *(nn.Linear(inputs, 2 * width), nn.LayerNorm(2 * width), nn.SiLU()),
            *(nn.Linear(2 * width, width), nn.LayerNorm(width), nn.SiLU()),
            *(nn.Linear(width, width), nn.SiLU()),
            last,
        )

    def forward(self, x):
        mean, change = self.actor(x).chunk(2, dim=1)
        return mean, (self.log_deviation + 1.5 * change.tanh()).exp(), self.critic(x)[:, 0]


class Actor(nn.Module):
    """From the state to the agent's mean action."""

    def __init__(self, agent, layout):
        super().__init__()
        self.agent, self.layout = agent, layout

    def forward(self, state):
        return self.agent(features(state, self.layout))[0]


def log_probability(action, mean, deviation):
    return (-0.5 * ((action - mean) / deviation) ** 2 - deviation.log()).sum(1)


def read_checkpoint(path):
    try:
        with zipfile.ZipFile(path) as archive:
            if part := archive.testzip():  # torch.load does not look at the checksums
                raise ValueError(f"{part} fails its checksum")
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file can raise almost anything
        raise SystemExit(f"cannot read the checkpoint {path}: {error}") from error
    if not isinstance(saved, dict) or saved.get("format") not in [FORMAT[:-1] + v for v in "123"]:
        raise SystemExit(f"{path} is not a {FORMAT}")
    settings = {"task": "PickAndStack-v0", "width": saved["width"]} | saved.get("settings", {})
    if settings["task"].endswith("PickAndStack-v0"):  # before version 3, it could be that
        settings |= {"task": "PickAndStack-v1", "servo": "ideal"}
    return saved | {"settings": settings}


def check_same_run(settings, saved, path):
    for name in FIXED_ON_RESUME:
        pair = [each.get(name, settings[name]) for each in (saved["settings"], settings)]
        if pair[0] != pair[1] and pair != ["builtin", None]:
            raise SystemExit(
                f"{path} has --{name} {pair[0]}, not {pair[1]}; for a new run, name another --out"
            )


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
    agent = Agent(saved["network"]["actor.0.weight"].shape[1], saved["width"])
    agent.load_state_dict(saved["network"])
    layout = {name: slice(*ends) for name, ends in saved["layout"].items()}
    actor = Actor(agent, layout)

    @torch.no_grad()
    def policy(obs):
        state = torch.as_tensor(obs["state"] if isinstance(obs, dict) else obs)
        return actor.to(state.device)(state)

    return policy


def make_envs(args, worlds, **keywords):
    gpu = torch.cuda.is_available() and args.backend != "mujoco"
    flags = {name: getattr(args, name) for name in ("setup", "backend", "model", "servo")}
    return gym.make_vec(
        so101_envs.tasks.get(args.task).name,
        num_envs=worlds,
        device=f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if gpu else "cpu",
        cameras=(),
        action_repeat=REPEAT,
        on_failure="truncate",
        output="torch",
        **keywords | {name: value for name, value in flags.items() if value},
    )


def summed_over_ranks(tensor):
    if distributed.is_initialized():
        distributed.all_reduce(tensor)
    return tensor


@torch.no_grad()
def evaluate(policy, envs, layouts):
    """The share of the layouts that succeed within the task's time limit, and their mean time."""
    obs, _ = envs.reset(seed=list(range(TEST_SEED + RANK, TEST_SEED + layouts, RANKS)))
    running = torch.ones(envs.num_envs, dtype=torch.bool, device=envs.unwrapped.device)
    totals = torch.zeros(2, device=running.device)
    for step in range(1, envs.unwrapped.max_episode_steps // REPEAT + 1):
        obs, _, terminated, truncated, _ = envs.step(policy(obs))
        totals += (running & terminated).sum() * totals.new_tensor(
            [1, step / envs.metadata["render_fps"]]
        )
        running &= ~(terminated | truncated)
        if not running.any():
            break
    successes, seconds = summed_over_ranks(totals)
    return successes.item() / layouts, (seconds / successes).item()


@torch.no_grad()
def rollouts(args, envs, agent, seed):
    """Yields one rollout after another, each as a dict of samples with their advantages."""
    expert = so101_envs.Expert(envs) if args.openings or args.clone else None
    layout = envs.unwrapped.observation_layout
    envs.reset(seed=seed)
    state = envs.unwrapped.get_state()
    state.steps[:] = torch.randint(EPISODE, (args.worlds,))  # so that episodes do not end together
    x = features(envs.unwrapped.set_state(state)[0], layout)
    # The expert opens an episode until the reward reaches a level that is drawn for it.
    level = torch.full((args.worlds,), -1.0, device=x.device)
    own = level < 0  # the coming step is the agent's: not the expert's, nor one that only resets
    ended = ~own  # so the coming step begins a new episode
    while True:
        steps = []
        for _ in range(args.steps):
            mean, deviation, value = agent(x)
            action = mean + deviation * torch.randn_like(mean)
            label = expert.act() if expert else action
            obs, reward, terminated, truncated, _ = envs.step(action.where(own[:, None], label))
            reward, began, ended = reward / REPEAT, ended, terminated | truncated
            step = {"x": x, "action": action, "label": label, "own": own, "value": value}
            step |= {"reward": reward, "terminated": terminated, "ended": ended}
            step |= {"log_probability": log_probability(action, mean, deviation)}
            steps.append(step | {"deviation": deviation})
            opened = torch.rand_like(level) < args.openings
            level = torch.where(began, -0.1 - 0.8 * torch.rand_like(level) ** 2, level)
            own = torch.where(began, ~opened, own | (reward > level)) & ~ended
            x = features(obs, layout)
        # A world resets on the step after its last, so the next value is that of its last state.
        following, advantage = agent(x)[2], 0
        for step in reversed(steps):
            future = args.gamma * following * ~step["terminated"]
            surprise = VALUE_SCALE * (1 - args.gamma) * step["reward"] + future - step["value"]
            advantage = surprise + args.gamma * LAMBDA * advantage * ~step["ended"]
            step["advantage"], following = advantage, step["value"]
        yield {name: torch.cat([step[name] for step in steps]) for name in steps[0]}


def update(args, learner, optimizer, rollout, cloning):
    """Some passes over one rollout. Returns how far the policy has moved, as a KL divergence."""
    weights = rollout["own"] / rollout["own"].float().mean().clamp(min=1e-6)
    centred = rollout["advantage"] - (weights * rollout["advantage"]).mean()
    rollout |= {
        "weight": weights,
        "return": rollout["advantage"] + rollout["value"],
        "advantage": centred / ((weights * centred**2).mean().sqrt() + 1e-8),
    }
    names = ("x", "action", "label", "log_probability", "weight", "return", "advantage")
    for _ in range(args.epochs):
        shuffled = torch.randperm(len(weights), device=weights.device)
        for rows in shuffled.tensor_split(args.minibatches):
            x, action, label, before, weight, returns, advantage = (rollout[n][rows] for n in names)
            mean, deviation, value = learner(x)
            log_ratio = (log_probability(action, mean, deviation) - before).clamp(-10, 10)
            ratio = log_ratio.exp()
            if cloning:  # DDP wants every parameter in the loss
                loss = 5 * nn.functional.smooth_l1_loss(mean, label, beta=0.1) + 0 * deviation.sum()
            else:
                gain = torch.min(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
                # A mean far outside [-1, 1] is clipped whatever the noise, so it stops exploring.
                beyond = (mean.abs() - 1).clamp(min=0).square().sum(1)
                entropy = deviation.log().sum(1).mean()
                loss = (weight * (0.1 * beyond - gain)).mean() - args.entropy * entropy
            optimizer.zero_grad()
            (loss + (weight * (value - returns) ** 2).mean()).backward()
            nn.utils.clip_grad_norm_(learner.parameters(), 1.0)
            optimizer.step()
    return summed_over_ranks((weight * (ratio - 1 - log_ratio)).mean().detach()).item() / RANKS


def train(args, test_envs, checkpoint):
    settings, saved = vars(args) | {"out": None}, {}
    if checkpoint.exists():
        check_same_run(settings, saved := read_checkpoint(checkpoint), checkpoint)
    elif (args.out / "policy.onnx").exists():
        raise SystemExit(f"{args.out} holds another run's policy; name another --out")
    start, spent = saved.get("done", 0), saved.get("seconds", 0)
    envs = make_envs(args, args.worlds, max_episode_steps=EPISODE)
    layout = envs.unwrapped.observation_layout

    torch.manual_seed(args.seed)
    inputs = features(torch.zeros(1, layout["settled"].stop), layout).shape[1]
    agent = Agent(inputs, args.width, deviation=0.1 if args.clone else 0.25).to(
        envs.unwrapped.device
    )
    policy = Actor(agent, layout)
    groups = [
        {"params": [*agent.actor.parameters(), agent.log_deviation]},
        {"params": agent.critic.parameters()},
    ]
    optimizer = torch.optim.Adam(groups, lr=1e-3, betas=(0.9, 0.99), fused=True)
    if saved:
        agent.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        print(f"resuming {checkpoint} after {start} of {args.iterations} iterations")
    learner = agent
    if distributed.is_initialized():
        learner = nn.parallel.DistributedDataParallel(agent)
    torch.manual_seed(hash((args.seed, RANK, start)))
    # Each seed, rank and resumption has layouts of its own. Evaluation has the seeds below 2**32.
    source = rollouts(args, envs, agent, seed=(args.seed + 1 << 64) + (RANK << 32) + start)

    log = SummaryWriter(args.out, purge_step=start + 1) if RANK == 0 else None
    began, actor = time.monotonic() - spent, optimizer.param_groups[0]
    steps = range(start + 1, args.iterations + 1)
    for done in tqdm(steps, initial=start, total=args.iterations, disable=RANK > 0, mininterval=1):
        rollout = next(source)
        kl = update(args, learner, optimizer, rollout, cloning=done <= args.clone)
        if done == args.clone:  # the new loss has gradients of another size
            optimizer.state.clear()
            actor["lr"] = 3e-5
        elif done > args.clone:  # steps of a steady size, which shrink towards the end
            wanted = TARGET_KL * min(1, 0.1 + 4 * (1 - done / args.iterations))
            actor["lr"] = min(max(actor["lr"] * (1.15 if kl < wanted else 1 / 1.15), 1e-6), 2e-3)

        if done % args.every == 0 or done in (args.clone, args.iterations):
            success, duration = evaluate(policy, test_envs, args.layouts)
            if log:
                seconds = time.monotonic() - began
                figures = {
                    "seconds": seconds,
                    "success": success,
                    "seconds_to_succeed": duration,
                    "reward": rollout["reward"].mean().item(),
                    "deviation": rollout["deviation"].mean().item(),
                    "kl": kl,
                    "learning_rate": actor["lr"],
                    "failures": envs.unwrapped.diagnostics()["failures"],
                }
                for name, value in figures.items():
                    log.add_scalar(name, value, done)
                log.flush()
                tqdm.write(f"{done}: " + ", ".join(f"{n} {x:.4g}" for n, x in figures.items()))
                states = {"network": agent.state_dict(), "optimizer": optimizer.state_dict()}
                states["layout"] = {name: (s.start, s.stop) for name, s in layout.items()}
                states |= {"settings": settings, "width": args.width}
                write_checkpoint(checkpoint, done=done, seconds=seconds, **states)
    if RANK == 0:
        so101_envs.Policy.export(policy, envs, args.out / "policy.onnx")


def main():
    args = parse()
    checkpoint = args.out / "checkpoint.pt"
    torch.set_float32_matmul_precision("high")
    share = len(range(RANK, args.layouts, RANKS))
    test_envs = make_envs(args, share, autoreset_mode="Disabled")
    gpu = test_envs.unwrapped.device != "cpu"
    if gpu:
        torch.cuda.set_device(test_envs.unwrapped.device)
    if "RANK" in os.environ:
        distributed.init_process_group("nccl" if gpu else "gloo")
    train(args, test_envs, checkpoint)
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
