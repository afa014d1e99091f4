"""The commands and their flags. Nothing heavy is imported here, so that --help is quick."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro
from tyro.conf import Positional, UseAppendAction, arg, subcommand

from so101_envs._support.checked import Count, Index, checked, within
from so101_envs.bench import settings as bench
from so101_envs.config import LEROBOT_DEFAULTS, MODALITIES, Size, image_size
from so101_envs.flags import SCENE_KEYWORDS, Command, Maybe, Switch, flags_of, no_flags, words
from so101_envs.keywords import Keywords
from so101_envs.learning.settings import Settings
from so101_envs.scene.config import BUILTIN_CAMERAS

VIEW_DEFAULTS = {"cameras": BUILTIN_CAMERAS, "modalities": MODALITIES}
SERVE_DEFAULTS = {"renderer": "btrace"}
RENDER_KEYWORDS = ("cameras", "randomization", "device", "renderer", "shadows", "antialias")
DEPLOY_KEYWORDS = ("home_rad", "zero_offsets_rad", "table_height_m")

_Port = Annotated[int, within(0, 65535)]
_Seed = Annotated[int, within(0, 2**30)]
_Episodes = Annotated[int, within(1, 2**24)]
_Seconds = Annotated[float, within(0)]
_Speed = Annotated[float, within(0.001, 1)]
_Clearance = Annotated[float, within(0, 0.1)]
_OF_CHECKS = ("output", "terminate_on_success", "on_failure")  # they judge those themselves


@checked
class _Check(Command):
    _: KW_ONLY
    seed: Index = 0
    keywords: Annotated[Keywords, flags_of(without=(*_OF_CHECKS, "backend"))] = no_flags()


@checked
class Run(_Check):
    """Do the task on the CPU, check parity, and then run many worlds."""

    _: KW_ONLY
    worlds: Maybe[Count] = None
    """Worlds in stage 3: by default 2048, or 8 with no GPU."""
    out: Maybe[Path] = None
    """The folder for the pictures, in place of a temporary one."""
    force: Switch = False
    """Replace pictures of the same names there, and do not number the new ones."""


@checked
class Parity(_Check):
    """Compare whole episodes with CPU MuJoCo's."""

    _: KW_ONLY
    seeds: Count = 3
    """How many seeds, from --seed on."""
    plot: Maybe[Path] = None
    """Plot the differences into this PNG."""
    force: Switch = False
    """Replace --plot if it exists."""


@checked
class Accuracy(_Check):
    """Compare single steps with CPU MuJoCo's."""

    _: KW_ONLY
    worlds: Maybe[Count] = None
    """By default 2048, or 64 with no GPU."""
    steps: Count = 400
    """Actions in a rollout."""
    rollouts: tuple[str, ...] = ()
    """Any of expert, random and crowded, in place of all three."""


@checked
class Capacity(Accuracy):
    """Measure what nconmax and njmax need to be."""

    _: KW_ONLY
    keywords: Annotated[Keywords, flags_of(without=_OF_CHECKS)] = no_flags()


@checked
class View(Command):
    """Watch and debug a batch of worlds, in the browser."""

    _: KW_ONLY
    worlds: Maybe[Count] = None
    """By default 2048, or 16 with no GPU."""
    world: Index = 0
    """The one to show first."""
    seed: Index = 0
    state: Maybe[Path] = None
    """Open a saved State, paused, in place of a reset."""
    policy: Maybe[str] = None
    """An .onnx file, whose keywords become the defaults; or a function, as FILE.py:NAME."""
    photo: Maybe[Path] = None
    """A picture from a real camera, to match."""
    native: Switch = False
    """Use MuJoCo's own window, in place of the browser."""
    host: str = "127.0.0.1"
    """The address to listen on. The page has no password."""
    port: Maybe[_Port] = None
    """By default, the first that is free from 8080."""
    keywords: Annotated[Keywords, flags_of(without=(), defaults=VIEW_DEFAULTS)] = no_flags()


@checked
class Train(Command):
    """Train a policy, by SAC or by DAgger. The defaults shown are those of SAC on a GPU."""

    _: KW_ONLY
    settings: Annotated[Keywords, flags_of(Settings)] = no_flags()
    keywords: Annotated[Keywords, flags_of(without=_OF_CHECKS)] = no_flags()


@checked
class Evaluate(Command):
    """Measure how often a policy file succeeds. Keywords take the place of the policy's own."""

    policy: Positional[Path]
    """An ONNX file from train, or from Policy.export."""
    _: KW_ONLY
    episodes: Maybe[_Episodes] = None
    """By default 2048, or 128 with no GPU, or 50 through the driver."""
    seed: _Seed = 1_000_000
    """The first episode's."""
    worlds: Maybe[Count] = None
    """Episodes at once: by default 2048, or 128 with no GPU."""
    video: Maybe[Path] = None
    """A WebP, in place of a new one beside the policy."""
    no_video: Switch = False
    """Save no video."""
    force: Switch = False
    """Replace the video if it exists."""
    wrong_goals: Switch = False
    """Give the policy another world's goal, to see whether it heeds it."""
    through_driver: Switch = False
    """Play each episode through deploy's loop and LeRobot's driver, on a simulated arm."""
    camera_latency_s: Annotated[float, within(0, 10)] = 0.08
    """How late that arm's webcams are."""
    calibration: Maybe[Path] = None
    """LeRobot's JSON for that arm, in place of a typical one's."""
    speed: _Speed = 1.0
    """The share of the policy's top speed that the driver allows."""
    clearance_m: _Clearance = 0.0
    """How far above the table the driver keeps the hand."""
    keywords: Annotated[Keywords, flags_of(without=_OF_CHECKS)] = no_flags()


@checked
class OnArm(Command):
    _: KW_ONLY
    port: str
    """The follower's serial port, as lerobot-find-port gives it."""
    id: Maybe[str] = None
    """The --robot.id that you gave to lerobot-calibrate."""
    calibration: Maybe[Path] = None
    """The JSON file that it wrote for the arm, in place of --id."""


@checked
class MeasureTable(OnArm):
    """Find the table's height, by touching it with the limp arm."""

    _: KW_ONLY
    out: Path = Path("setup.toml")
    """The setup file for it. One that exists keeps all its other lines."""
    force: Switch = False
    """Replace a height that it has."""


@checked
class Deploy(OnArm):
    """Run a policy file on a real SO-101."""

    policy: Positional[Path]
    """An ONNX file from train, or from Policy.export."""
    _: KW_ONLY
    speed: _Speed = 0.25
    """The share of the policy's top speed to allow."""
    clearance_m: Maybe[_Clearance] = None
    """How far above the table to keep the hand: by default 0.01, or 0 if its height is given."""
    cameras: Maybe[Annotated[str, arg(metavar="YAML")]] = None
    """As LeRobot's --robot.cameras, or just an index or a path for each: '{wrist: 0}'."""
    instruction: Maybe[str] = None
    """What to do, for a policy that takes a goal, as in 'Pick up the red cube.'."""
    seconds: Annotated[float, within(0, ends=False)] = 20.0
    """For how long the policy runs."""
    dry_run: Switch = False
    """Move nothing, and compare the cameras' images with ours."""
    out: Maybe[Path] = None
    """The PNG for that, in place of a new dry-run.png."""
    force: Switch = False
    """Replace that picture if it exists."""
    keywords: Annotated[Keywords, flags_of(only=DEPLOY_KEYWORDS)] = no_flags()


@checked
class Collect(Command):
    """Record episodes as a LeRobot dataset."""

    out: Positional[Path]
    """A new or empty folder, or an unfinished dataset's."""
    _: KW_ONLY
    episodes: Maybe[_Episodes] = None
    """By default 100."""
    seed: Maybe[_Seed] = None
    """By default 0."""
    policy: Maybe[str] = None
    """In place of the expert: an .onnx file, which brings its keywords, or FILE.py:NAME."""
    calibration: Maybe[str] = None
    """LeRobot's JSON for your follower, for the dataset's units, in place of a typical arm's."""
    like: Maybe[Path] = None
    """A dataset of yours. The new one gets its form, start pose and pace, and can merge with it."""
    demos: Maybe[Path] = None
    """In place of the expert: a dataset whose episodes are carried over to new layouts."""
    units: Maybe[str] = None
    """Those datasets' units, degrees or normalised, in place of what their readings show."""
    successes_only: Switch = False
    """Replace each of a policy's episodes that does not succeed, as is done for the expert."""
    keep_failures: Switch = False
    """Keep the expert's episodes that do not succeed."""
    on_failure: Literal["raise", "skip"] = "raise"
    """When the physics overflows or diverges, whether to stop or to replace the episode."""
    worlds: Maybe[Count] = None
    """Episodes in a shard: on a GPU by default 64 to 2048, according to the images, or else 8."""
    ray: Annotated[
        str | None, words("[ADDRESS]", lambda given: " ".join(given) or "local", "*")
    ] = None
    """Share the shards over a Ray cluster; with no address, one of its own on this machine."""
    benchmark: Switch = False
    """Record the benchmark's training set, with --episodes of each of its tasks."""
    resume: Switch = False
    """Finish the folder's dataset with the settings that it has, without repeating them."""
    keywords: Annotated[
        Keywords, flags_of(without=("output", "on_failure"), defaults=LEROBOT_DEFAULTS)
    ] = no_flags()


@checked
class _OfLogs(Command):
    _: KW_ONLY
    units: Maybe[str] = None
    """degrees or normalised, in place of what the readings show."""
    calibration: Maybe[str] = None
    """LeRobot's JSON for your follower, or typical, in place of what the log shows."""
    force: Switch = False
    """Replace the file to be written if it exists."""


@checked
class Replay(_OfLogs):
    """Play a real arm's recording, and compare."""

    log: Positional[Path]
    """A LeRobot dataset's folder, or a CSV with time_s, action.JOINT and state.JOINT."""
    _: KW_ONLY
    servo: str = "sts3215"
    """sts3215, sts3215_12v, ideal, or a file from identify."""
    skip: _Seconds = 2.0
    """Seconds at the start of each episode that do not count."""
    episodes: Maybe[Count] = None
    """Play only the first so many."""
    plot: Maybe[Path] = None
    """A PNG, in place of a new LOG-replay.png in the working folder."""


@checked
class Identify(_OfLogs):
    """Fit the servo to a real arm's recordings."""

    logs: Positional[tuple[Path, ...]]
    """LeRobot datasets' folders, or CSVs with time_s, action.JOINT and state.JOINT."""
    _: KW_ONLY
    out: Path = Path("my_arm.toml")
    servo: Maybe[str] = None
    """The preset or the file from which the fit starts, in place of the nearer preset."""
    skip: _Seconds = 0.0
    """Seconds at the start of each episode that do not count."""


@checked
class Match(_OfLogs):
    """Fit the servos, the cameras and the desk to a recording, and write a setup file."""

    dataset: Positional[Path]
    """A LeRobot dataset's folder."""
    _: KW_ONLY
    out: Path = Path("desk")
    """A new or empty folder."""
    force: Switch = False
    """Write into a folder that is not empty, replacing files of the same names."""


@checked
class Calibrate(Command):
    """Fit a camera's pose and lens to a real one."""

    csv: Positional[Path]
    """It has a column for each joint, and then point, x and y."""
    _: KW_ONLY
    photo: Maybe[Path] = None
    """A picture from that camera, for the overlay."""
    size: Annotated[Size | None, words("WIDTHxHEIGHT", lambda given: image_size(*given))] = None
    """The size of its frames, if there is no photo."""
    photo_line: Maybe[Count] = None
    """The CSV's line with the photo's pose, in place of the first."""
    units: str = "radians"
    """Those of the joints: radians, degrees or lerobot."""
    calibration: Maybe[str] = None
    """For --units lerobot, LeRobot's JSON for your follower, in place of a typical arm's."""
    name: str = "front"
    """The camera's."""
    body: Maybe[str] = None
    """The body that carries it: by default that of our camera of this name, or else world."""
    fovy: Maybe[Annotated[float, within(1, 179, ends=False)]] = None
    """The vertical field of view in degrees, if it is known."""
    lens: Maybe[str] = None
    """The lens to fit: by default pinhole, or else plain or fisheye, with distortion."""
    intrinsics: Maybe[Path] = None
    """A known lens, in an OpenCV or ROS calibration file."""
    max_error: Annotated[float, within(0, ends=False)] = 5.0
    """The most root mean square error, in pixels."""
    out: Maybe[Path] = None
    """The camera's file, in place of NAME.toml."""
    overlay: Maybe[Path] = None
    """A PNG, in place of a new one beside --out."""
    force: Switch = False
    """Replace --out and --overlay if they exist."""
    keywords: Annotated[Keywords, flags_of(only=("task", "objects", "robot", "model"))] = no_flags()


@checked
class Serve(Command):
    """Render batches of states for other programs, over gRPC."""

    _: KW_ONLY
    mjcf: Maybe[Path] = None
    """Any scene, in place of ours."""
    camera: UseAppendAction[tuple[Path, ...]] = ()
    """Add the camera in this file."""
    soft_shadows: Switch = False
    """Trace soft shadows."""
    opaque: Switch = False
    """Render translucent geoms as if they were solid."""
    host: str = "127.0.0.1"
    """Any address but loopback needs TLS and a token."""
    port: _Port = 50051
    """0 takes any that is free."""
    tls_cert: Maybe[Path] = None
    """The certificate chain, in PEM."""
    tls_key: Maybe[Path] = None
    """Its key, in PEM."""
    token_file: Maybe[Path] = None
    """A file with the token, in place of $SO101_ENVS_TOKEN."""
    max_entries: Annotated[int, within(1, 65536)] = 1024
    """The most entries in a batch."""
    max_side: Annotated[int, within(1, 4096)] = 2048
    """The longest side of an image."""
    max_response_mib: Annotated[int, within(1, 2000)] = 256
    max_queued: Annotated[int, within(1, 1024)] = 32
    """The most calls at once."""
    print_proto: Switch = False
    """Print the service's .proto, and exit."""
    keywords: Annotated[
        Keywords, flags_of(only=(*SCENE_KEYWORDS, *RENDER_KEYWORDS), defaults=SERVE_DEFAULTS)
    ] = no_flags()


_Benchmarks = Annotated[
    bench.Physics
    | bench.Env
    | bench.Nexus
    | bench.Render
    | bench.Serve
    | bench.Dynamics
    | bench.Show,
    subcommand("bench", description="Time the physics, the environment and the rest."),
]
_Checks = Run | Parity | Capacity | Accuracy
_Commands: Any = (
    _Checks
    | View
    | Train
    | Evaluate
    | MeasureTable
    | Deploy
    | Collect
    | Replay
    | Identify
    | Match
    | Calibrate
    | Serve
    | _Benchmarks
)


def parse(argv: Sequence[str]) -> Command:
    """Read a command line. For --help it exits with 0, and for a wrong one with 2."""
    return tyro.cli(
        _Commands,
        prog="so101-envs",
        description="Simulate an SO-101, and train on it. --version gives the release.",
        args=argv,
        config=(tyro.conf.DisallowNone, tyro.conf.OmitSubcommandPrefixes),
    )
