"""The estimate of memory, against the arrays that an environment really makes."""

import gc
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import warp as wp
from PIL import Image

from helpers import EXAMPLES, make
from so101_envs import randomization as dr
from so101_envs.env import memory


def held_by_warp():
    gc.collect()
    return sum(a.capacity for a in gc.get_objects() if type(a) is wp.array and a.deleter)


def estimated_and_real(worlds, **keywords):
    before = held_by_warp()
    env = make(worlds, nconmax=128, njmax=300, **keywords)
    env.reset(seed=0)
    env.render()
    simulation = env.simulation
    parts = memory.needs(env.config, simulation.scene, simulation.engine, 128, 300)
    return np.array([sum(part.on_device for part in parts), held_by_warp() - before])


@pytest.mark.parametrize(
    "keywords",
    [
        {"cameras": "wrist", "resolution": 96},
        {"cameras": "wrist", "randomization": "visual", "autoreset_mode": "SameStep"},
        {"render_mode": "rgb_array", "render_resolution": 96},
        {"cameras": "wrist", "resolution": 224, "shadows": True},
    ],
)
def test_what_a_world_adds_is_estimated_within_a_fifth(keywords):
    estimated, real = estimated_and_real(66, **keywords) - estimated_and_real(64, **keywords)
    assert estimated == pytest.approx(real, rel=0.2)


def test_pictures_count_and_are_named_when_they_do_not_fit(tmp_path, monkeypatch):
    visual = dr.Randomization.preset("visual") + dr.Texture(folder=tmp_path)
    keywords, sizes = {"cameras": "wrist", "resolution": 8, "randomization": visual}, []
    for index in range(2):
        Image.new("RGB", (1024, 768)).save(tmp_path / f"{index}.jpg")
        sizes.append(estimated_and_real(1, **keywords))
    estimated, real = sizes[1] - sizes[0]
    assert estimated == pytest.approx(real, rel=0.05)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=3 * real))
    with pytest.raises(ValueError, match=r"is for textures.*Lower the number of pictures"):
        make(1, **keywords)


def test_a_lone_picture_counts_at_the_size_at_which_it_is_loaded(tmp_path):
    sizes = []
    for width in (16, 2500):
        Image.new("RGB", (width, width // 4)).save(path := tmp_path / f"{width}.jpg")
        visual = dr.Randomization.preset("visual") + dr.Texture(folder=path)
        sizes.append(estimated_and_real(1, cameras="wrist", resolution=8, randomization=visual))
    estimated, real = sizes[1] - sizes[0]
    assert estimated == pytest.approx(real, rel=0.05)


@pytest.mark.parametrize("task", ["Lift-v1", f"{EXAMPLES}/custom_task_torch.py:TASK"])
def test_closing_frees_the_video_renderer_and_the_task(task):
    make(1, task).close()  # whatever the first one leaves in caches
    before = held_by_warp()
    env = make(64, task, render_mode="rgb_array", render_resolution=64)
    env.reset(seed=0)
    env.render()
    in_use = held_by_warp() - before
    env.close()
    assert held_by_warp() - before < 0.005 * in_use
