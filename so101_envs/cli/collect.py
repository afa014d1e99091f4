"""`so101-envs collect`."""

import importlib.util
from argparse import Namespace
from typing import Any

from so101_envs._support.references import is_policy_file
from so101_envs.cli.arguments import KEYWORDS
from so101_envs.cli.checks import check_lerobot
from so101_envs.collect.job import Job
from so101_envs.policy.file import Policy
from so101_envs.policy.references import keywords_for


def run(arguments: Namespace) -> dict[str, Any]:
    if arguments.ray and (arguments.device or "").startswith("cuda:"):
        raise ValueError("Ray gives each worker its GPU, so leave --device out")
    keywords = {name: getattr(arguments, name) for name in ("task", "model", *KEYWORDS)}
    if arguments.policy and is_policy_file(arguments.policy):
        keywords = keywords_for(Policy.load(arguments.policy), keywords, arguments.given)
    names = ("episodes", "seed", "policy", "successes_only", "calibration")
    keywords["on_failure"] = "truncate" if arguments.on_failure == "skip" else "raise"
    job = Job.checked(**keywords, **{name: getattr(arguments, name) for name in names})
    check_lerobot("collect", "datasets", "av")
    if arguments.ray and not importlib.util.find_spec("ray"):
        raise ValueError("--ray needs this package's `ray` extra")
    from so101_envs.collect.run import collect

    return collect(job, arguments.out, arguments.worlds, arguments.ray)
