"""What `--policy` names: a policy file, or a function as FILE.py:NAME or MODULE:NAME."""

from collections.abc import Collection, Mapping
from typing import Any

from so101_envs._support import references
from so101_envs.config import Config
from so101_envs.policy.file import Policy
from so101_envs.policy.metadata import STATE

_OF_CAMERAS = ("cameras", "resolution", "modalities")


def load_policy(reference: str) -> references.Policy:
    is_file = references.is_policy_file(reference)
    return Policy.load(reference) if is_file else references.load_policy(reference)


def keywords_for(
    policy: Policy, flags: Mapping[str, Any], given: Collection[str]
) -> dict[str, Any]:
    """Put the policy's keywords in place of a command's flags, except those that were `given`.

    A policy that was trained without cameras leaves them to the command.
    """
    overrides = {name: value for name, value in flags.items() if name in given}
    if not policy.metadata["keywords"]["cameras"]:
        overrides |= {name: flags[name] for name in _OF_CAMERAS if name in flags}
    overrides["include_state"] = flags["include_state"] or STATE in policy.inputs
    keywords = {**flags, **policy.keywords(**overrides)}
    policy.check_keywords(Config.from_keywords(**keywords))
    return keywords
