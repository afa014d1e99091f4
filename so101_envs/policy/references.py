"""What `--policy` names: a policy file, or a function as FILE.py:NAME or MODULE:NAME."""

from collections.abc import Mapping
from typing import Any

from so101_envs._support import references
from so101_envs.config import Config
from so101_envs.keywords import Keywords, combine
from so101_envs.policy.file import Policy
from so101_envs.policy.metadata import STATE

_OF_CAMERAS = ("cameras", "resolution", "modalities")


def load_policy(reference: str) -> references.Policy:
    is_file = references.is_policy_file(reference)
    return Policy.load(reference) if is_file else references.load_policy(reference)


def keywords_for(policy: Any, defaults: Mapping[str, Any], given: Mapping[str, Any]) -> Keywords:
    """Put a policy file's keywords over a command's defaults, and under those that were given.

    A policy that was trained without cameras leaves them to the command.
    """
    usual = combine(defaults, given)
    if not isinstance(policy, Policy):
        return usual
    keywords = dict(defaults) | policy.keywords(**given)
    if not policy.keyword("cameras"):
        keywords |= {name: usual[name] for name in _OF_CAMERAS if name in usual}
    keywords["include_state"] = keywords["include_state"] or STATE in policy.inputs
    policy.check_keywords(Config(**keywords))
    return keywords
