"""`so101-envs collect`."""

import importlib.util
from typing import Any

from so101_envs.cli.arguments import Collect
from so101_envs.cli.checks import check_lerobot
from so101_envs.collect.record import RECORD, read_record
from so101_envs.keywords import combine
from so101_envs.real.dataset import Dataset

_NEEDS = ("datasets", "av")


def run(arguments: Collect) -> dict[str, Any]:
    names = ("episodes", "seed", "policy", "calibration")
    options = {name: x for name in names if (x := getattr(arguments, name)) is not None}
    only_successes = arguments.successes_only or arguments.demos or arguments.benchmark
    if arguments.keep_failures and only_successes:
        raise ValueError("--keep-failures cannot go with --successes-only, --demos or --benchmark")
    if arguments.successes_only or arguments.keep_failures:
        options["successes_only"] = arguments.successes_only
    on_failure = "truncate" if arguments.on_failure == "skip" else "raise"
    stored = None
    if arguments.resume and arguments.benchmark:
        raise ValueError("to resume --benchmark, repeat the command without --resume")
    if arguments.resume:
        places = [arguments.out / part / RECORD for part in ("meta", "unfinished")]
        if not (found := [path for path in places if path.is_file()]):
            raise ValueError(f"{arguments.out} holds no dataset to resume")
        stored = read_record(found[0])["settings"]
    given = arguments.keywords | {"on_failure": on_failure}
    if arguments.ray and (combine(given).get("device") or "").startswith("cuda:"):
        raise ValueError("Ray gives each worker its GPU, so leave --device out")
    if arguments.ray and not importlib.util.find_spec("ray"):
        raise ValueError("--ray needs this package's `ray` extra")
    from so101_envs.collect.job import Job

    for name in ("like", "demos"):
        if root := getattr(arguments, name):
            check_lerobot("collect", *_NEEDS)
            options[name] = Dataset(root, arguments.units, arguments.calibration)
    job = None if arguments.benchmark else Job.checked(given, stored, **options)
    check_lerobot("collect", *_NEEDS)
    from so101_envs.collect.benchmark import collect_benchmark
    from so101_envs.collect.run import collect

    if job is None:
        return collect_benchmark(given, options, arguments.out, arguments.worlds, arguments.ray)
    return collect(job, arguments.out, arguments.worlds, arguments.ray)
