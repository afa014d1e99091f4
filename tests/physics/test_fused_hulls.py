"""Cylinders and meshes in the fused kernel. test_fused_stages.py has their contacts."""

import numpy as np
import pytest
import warp as wp

import so101_envs
from helpers import assert_same, make, write_bowl
from so101_envs import objects
from so101_envs.physics.fused import source
from so101_envs.workflow import parity, reference

CAN = objects.Cylinder(0.033, 0.04)


@pytest.fixture(scope="module")
def can_and_bowl(tmp_path_factory):
    bowl = objects.Mesh(write_bowl(tmp_path_factory.mktemp("bowl") / "bowl.stl"))
    return {"task": "PickAndPlace-v1", "objects": {"item": CAN, "container": bowl}}


def test_a_world_repeats_bit_for_bit_whatever_the_batch(device, can_and_bowl):
    finals = []
    for worlds in (3, 37):
        env = make(worlds, backend="fused", device=device, randomization="physics", **can_and_bowl)
        expert = so101_envs.Expert(env)
        env.reset(seed=list(range(worlds)))
        for _ in range(130):
            env.step(expert.act())
        finals.append(env.get_state()[np.arange(3)])
    assert_same(*finals)


def test_a_whole_episode_with_a_can_follows_mujoco(device):
    keywords = {"task": "PickAndPlace-v1", "objects": {"item": objects.Cylinder(0.033, 0.06)}}
    cpu = reference.one_world(backend="mujoco", **keywords)
    fused = reference.one_world(backend="fused", device=device, **keywords)
    assert parity.compare(cpu, reference.run(cpu, 0), fused).report["failures"] == []


def test_another_mesh_compiles_nothing(can_and_bowl, tmp_path):
    cup = objects.Mesh(write_bowl(tmp_path / "cup.stl", diameter=0.09, height=0.05))
    other = can_and_bowl | {"objects": {"item": CAN, "container": cup}}
    first, second = (make(1, backend="fused", device="cpu", **k) for k in (can_and_bowl, other))
    assert first.mj_model.nmeshvert != second.mj_model.nmeshvert
    assert first.simulation.backend.source == second.simulation.backend.source


@pytest.mark.slow
def test_it_builds_for_the_oldest_gpu(can_and_bowl, tmp_path):
    backend = make(1, backend="fused", device="cpu", **can_and_bowl).simulation.backend
    kernel = source.kernel_for(backend.source, source.STEP, 4, source.world_bytes(backend.layout))
    wp.compile_aot_module(kernel.module, arch=75, module_dir=tmp_path, use_ptx=False)
    assert list(tmp_path.glob("*.cubin"))
