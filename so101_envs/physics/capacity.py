"""How many contacts and constraint rows some worlds need."""

import math

import numpy as np
import warp as wp
from mujoco.batch import Batch

from so101_envs.randomization.parameters import Parameters
from so101_envs.randomization.variation import Variation
from so101_envs.scene.build import Scene
from so101_envs.scene.engine import lean_model, set_qpos

HEADROOM = 1.25


def with_headroom(need: int) -> int:
    """A capacity to try, given the most that was seen."""
    return 16 * math.ceil(HEADROOM * need / 16)


def needs_on_cpu(
    scene: Scene,
    qpos: np.ndarray,
    qvel: np.ndarray,
    ctrl: np.ndarray,
    physics: np.ndarray,
    control_steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each world's most contacts and most rows over some control steps, with no limit on either."""
    table = Parameters.of_scene(scene)
    model = lean_model(scene, resizable=(table.scales(table.as_records(physics)) != 1).any())
    batch = Batch(model, len(qpos))
    Variation.on_host(batch.expand, model, scene, wp.array(physics, device="cpu")).apply()
    set_qpos(batch, qpos)
    batch.qvel, batch.ctrl = qvel[:, : model.nv], ctrl
    records = batch.rollout(control_steps * scene.substeps, record=("ncon", "nefc"))
    contacts, rows = (record.reshape(len(qpos), -1).max(1) for record in records.values())
    return contacts, rows
