"""What a policy file records besides its network. docs/policies.md lists the entries."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from so101_envs import __version__, camera
from so101_envs._support import documents
from so101_envs._support.messages import one_of
from so101_envs.control.limits import step_and_lead
from so101_envs.env.observation import PROPRIO_PARTS
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.policy import environment
from so101_envs.randomization import collection
from so101_envs.registration import DEFAULT_TASK, FIRST_TASK
from so101_envs.robots.profiles import MODELS, ROBOTS

KEY, VERSION = "so101_envs", 2
STATE, PROPRIO, HISTORY, GOAL = "state", "proprio", "history", "goal"

_ENTRIES = ("task", "inputs", "layout", "actions", "joints", "keywords")


def observed_parts(env: TaskVectorEnv) -> dict[str, spaces.Space]:
    """Give the space of each part that a policy can take. A state vector begins with `proprio`."""
    space = env.single_observation_space
    if isinstance(space, spaces.Dict):
        return dict(space)
    assert isinstance(space, spaces.Box)
    width = env.observation_layout[PROPRIO_PARTS[-1]].stop
    return {STATE: space, PROPRIO: spaces.Box(space.low[:width], space.high[:width])}


def layout_of(env: TaskVectorEnv, inputs: Sequence[str]) -> dict[str, list[int]]:
    """Give where each part of the vector inputs starts and stops."""
    names = env.observation_layout if STATE in inputs else PROPRIO_PARTS
    return {n: [env.observation_layout[n].start, env.observation_layout[n].stop] for n in names}


def describe(env: TaskVectorEnv, inputs: Sequence[str], folder: Path) -> dict[str, Any]:
    """Make the metadata for a file in `folder`."""
    config, scene, parts = env.config, env.simulation.scene, observed_parts(env)
    for name in inputs:
        one_of("input", name, parts)
    step, lead = step_and_lead(config)
    wording = env.simulation.wording
    as_it_runs = dataclasses.replace(
        config,
        joint_step_rad=tuple(step),
        joint_lead_rad=tuple(lead),
        include_state=bool(config.cameras) and STATE in inputs,
        terminate_on_success=True,
        max_episode_steps=None,
    )
    stored = environment.store(as_it_runs, folder)
    return {
        "version": VERSION,
        "written_by": __version__,
        "task": stored["task"] | {"instruction": wording.outline()},
        "goal": {"wordings": wording.wordings, "names": wording.choices}
        if GOAL in inputs
        else None,
        "inputs": {
            n: {"shape": np.array(parts[n].shape).tolist(), "dtype": str(parts[n].dtype)}
            for n in inputs
        },
        "layout": layout_of(env, inputs),
        "actions": env.simulation.actions.shape[1],
        "joints": {
            "names": scene.robot.servos,
            "limits": scene.servo_limits.tolist(),
            "home": scene.model.key_ctrl[0, scene.servos].tolist(),
        },
        "keywords": stored["keywords"],
    }


def parse(text: str) -> dict[str, Any]:
    metadata = json.loads(text)
    found = metadata.get("version") if isinstance(metadata, dict) else None
    version = documents.check_version(found, VERSION)
    if missing := [name for name in _ENTRIES if name not in metadata]:
        raise ValueError(f"its metadata lacks {', '.join(missing)}")
    metadata.setdefault("goal", None)
    return _from_version_1(metadata) if version == 1 else metadata


def _from_version_1(metadata: dict[str, Any]) -> dict[str, Any]:
    """That held cameras and randomizations as TOML, and its task may be the first one."""
    keywords = metadata["keywords"]
    keywords["cameras"] = [
        each if isinstance(each, str) else documents.parse(each["toml"], camera.VERSION)[1]
        for each in keywords["cameras"]
    ]
    keywords["randomization"] = collection.to_entries(
        collection.from_text(keywords["randomization"], Path())
    )
    keywords["objects"] = keywords["objects"] or None
    if metadata["task"]["id"] == FIRST_TASK:
        metadata["task"]["id"] = DEFAULT_TASK
        if keywords["model"] in MODELS:  # its joints had less travel, which scales joint_position
            keywords["joint_limits_rad"] = metadata["joints"]["limits"]
        else:  # and our cameras took the place of an MJCF's own
            ours = {each.name: vars(each) for each in ROBOTS[keywords["robot"]].cameras}
            named = keywords["cameras"]
            keywords["cameras"] = [ours.get(c, c) if isinstance(c, str) else c for c in named]
    return json.loads(json.dumps(metadata | {"version": VERSION}))
