"""A script that downloads Menagerie at the commit given, and prints its folder or the cause.

robot_descriptions clones on import and takes the commit from the environment. A process of its own
keeps our pin, and git's settings, away from the user's own use of that package.
"""

import contextlib
import os
import sys
from pathlib import Path

from filelock import FileLock


def fetch(commit: str) -> str:
    from robot_descriptions._repositories import REPOSITORIES

    # Naming a commit means a second clone, so ours is named only if it is not the default.
    if REPOSITORIES["mujoco_menagerie"].commit != commit:
        os.environ.setdefault("ROBOT_DESCRIPTION_COMMIT", commit)
    named = os.environ.get("ROBOT_DESCRIPTIONS_CACHE", "~/.cache/robot_descriptions")
    (cache := Path(named).expanduser()).mkdir(parents=True, exist_ok=True)
    # Git fails on another process's clone, where it should wait. A read-only cache has none.
    lock = FileLock(cache / "so101_envs.lock")
    with lock if os.access(cache, os.W_OK) else contextlib.nullcontext():
        from robot_descriptions.so_arm100_mj_description import REPOSITORY_PATH
    return REPOSITORY_PATH


if __name__ == "__main__":
    try:
        print(fetch(sys.argv[1]))
    except Exception as error:  # stderr is no place for it, since a progress bar ends that
        print(" ".join(str(error).split()))
        sys.exit(1)
