"""What an adapter asks of the environment that it is given."""

from typing import Any

from so101_envs.env.vector import TaskVectorEnv


def require(envs: Any, user: str, **keywords: str) -> TaskVectorEnv:
    """The environment behind any wrappers, or ValueError unless it was made with these keywords."""
    base = getattr(envs, "unwrapped", envs)
    if not isinstance(base, TaskVectorEnv):
        raise ValueError(
            f"{user} needs a so101_envs environment from gym.make_vec in its default "
            f"vectorization mode, not a {type(base).__name__}"
        )
    given = {name: getattr(base.config, name) for name in keywords}
    wrong = [
        f"{name}={wanted!r}"
        for name, wanted in keywords.items()
        if getattr(given[name], "value", given[name]) != wanted
    ]
    if wrong:
        raise ValueError(f"{user} needs {' and '.join(wrong)}; pass that to gym.make_vec")
    return base
