"""The page, in a real browser."""

import contextlib
import io
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

import so101_envs
from helpers import assert_same, make

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
SCENE = {"x": 360, "y": 170, "width": 364, "height": 480}  # between the panels


class Tab:
    def __init__(self, page):
        self.page = page

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def open(self, tab):
        self.page.get_by_text(tab, exact=True).click()

    def field(self, label):
        labels = self.page.get_by_text(label, exact=True)
        row = labels.locator("xpath=ancestor::*[.//input][1]")
        return row.locator("input:not([type=hidden])").last

    def enter(self, label, value):
        self.field(label).press("Control+a")
        self.field(label).press_sequentially(str(value))
        self.field(label).press("Enter")

    def text(self, pattern):
        """Wait for it, and give its match."""
        return re.search(pattern, self.page.get_by_text(re.compile(pattern)).first.inner_text())

    def scene(self, until):
        """The 3D view, once it satisfies `until`."""
        deadline = time.monotonic() + 90
        while True:
            picture = np.asarray(Image.open(io.BytesIO(self.page.screenshot(clip=SCENE))), int)[
                ..., :3
            ]
            if until(picture) or time.monotonic() > deadline:
                assert until(picture)
                return picture


@contextlib.contextmanager
def viewing(folder, *flags):
    from playwright.sync_api import sync_playwright

    command = [sys.executable, "-m", "so101_envs", "view", "--port=0", *flags]
    paths = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder, env=paths) as run,
        sync_playwright() as playwright,
    ):
        try:
            url = re.match(r"viewer at (http://127\.0\.0\.1:\d+)", run.stdout.readline())[1]
            browser = playwright.chromium.launch(
                executable_path=CHROMIUM, args=["--enable-unsafe-swiftshader"]
            )
            page, errors = browser.new_page(viewport={"width": 1024, "height": 700}), []
            page.set_default_timeout(120_000)
            page.on("pageerror", lambda error: errors.append(error))
            page.goto(url)
            yield Tab(page)
            browser.close()
            run.send_signal(signal.SIGINT)
            assert run.wait(60) == 0 and not errors
        finally:
            run.kill()


def pixels(picture, channel):
    """Where the picture is plainly red, 0, or blue, 2."""
    return picture[..., channel] > np.delete(picture, channel, -1).max(-1) + 70


def has_cubes(picture):
    return min(pixels(picture, 0).sum(), pixels(picture, 2).sum()) > 100


@pytest.mark.slow
def test_it_draws_pauses_steps_rewinds_and_changes_world(tmp_path):
    with viewing(tmp_path, "--worlds=4", "--backend=mujoco", "--resolution=16") as tab:
        tab.text(r"World 0, episode \d+, step [1-9]")
        tab.press("Pause")
        tab.page.get_by_role("button", name="Play", exact=True).wait_for()
        tab.enter("Seed", 10**22)
        tab.press("Reset")
        tab.text("World 0, episode 0, step 0$")
        first = tab.scene(has_cubes)
        assert not (pixels(first, 0) | pixels(first, 2))[:, [0, -1]].any()  # no panel hides them
        time.sleep(1)
        tab.text("step 0$")
        for step in (1, 2):
            tab.press("Step")
            tab.text(f"step {step}$")
        tab.enter("Rewind", -1)
        tab.text("step 1$")
        tab.enter("Rewind", -300)
        time.sleep(1.5)
        tab.text("step 1$")

        reference = make(4)
        xy_err = reference.reset(seed=10**22)[1]["xy_err"]
        tab.field("World").fill("9" * 23)
        tab.text("World 3, episode 0, step 2$")
        tab.text(f"{1000 * xy_err[3]:.1f} mm")
        tab.scene(lambda now: has_cubes(now) and (pixels(now, 2) & pixels(first, 2)).sum() < 20)

        tab.field("Colliders").check()
        tab.scene(lambda now: not has_cubes(now) and pixels(now * (1, 1.3, 1), 1).sum() > 1000)
        tab.press("Play")
        tab.text("World 3, episode 1")
        built = "Object.values(window.__viserTestpoints.uplots).map(plot => plot.createCount)"
        assert max(tab.page.evaluate(built)) < 5  # and not at every refresh


@pytest.mark.slow
def test_a_failures_state_opens_and_fails_again_with_a_camera_to_match(tmp_path):
    env = make(2, njmax=44, randomization="physics")
    expert = so101_envs.Expert(env)
    env.reset(seed=0)
    with pytest.raises(so101_envs.CapacityError) as caught:
        for _ in range(200):
            env.step(expert.act())
    caught.value.state.save(tmp_path / "failed.npz")
    Image.new("RGB", (64, 48), (0, 255, 0)).save(tmp_path / "photo.png")
    with viewing(
        tmp_path, "--state=failed.npz", "--njmax=44", "--backend=mujoco", "--cameras"
    ) as tab:
        tab.text(f"step {caught.value.state.steps[0]}$")
        buttons = tab.page.get_by_role("button", name=re.compile("Step|Next failure|Reset"))
        places = [button.bounding_box() for button in buttons.all()]
        tab.press("Step")
        tab.text("CapacityError in the next step: .* njmax is 44")
        assert len(places) == 3 and [button.bounding_box() for button in buttons.all()] == places

        tab.open("Real camera")
        tab.page.set_viewport_size({"width": 1024, "height": 650})
        with tab.page.expect_file_chooser() as chooser:
            tab.press("Choose a photograph")
        chooser.value.set_files(tmp_path / "photo.png")
        tab.page.locator("img[src^='blob:']:visible").wait_for()
        (tmp_path / "cut.png").write_bytes((tmp_path / "photo.png").read_bytes()[:60])
        with tab.page.expect_file_chooser() as chooser:
            tab.press("Choose a photograph")
        chooser.value.set_files(tmp_path / "cut.png")
        assert tab.page.get_by_text("cut.png is not a picture").bounding_box()["y"] < 200
        assert (
            not tab.page.get_by_text(re.compile("success", re.I))
            .filter(has_text="pload")
            .filter(visible=True)
            .count()
        )
        values = "all => all.map(each => each.ariaValueNow)"
        before = tab.page.get_by_role("slider").evaluate_all(values)
        for refused in ("600", "2,5"):
            tab.field("x, mm").press("Control+a")
            tab.field("x, mm").press_sequentially(refused, delay=900)  # each part counts at first
            tab.press("Save camera")
            tab.text("x, mm needs a number from -500 to 500")
            time.sleep(1)
            assert tab.page.get_by_role("slider").evaluate_all(values) == before
        assert not (tmp_path / "front.toml").exists()
        tab.enter("x, mm", 0)
        tab.enter("y, mm", 25)
        tab.enter("y, mm", -0.75)
        tab.enter("Vertical view, deg", 60)
        tab.press("Save camera")
        tab.text("Saved .*front.toml")
    camera = so101_envs.Camera.load(tmp_path / "front.toml")
    np.testing.assert_allclose([*camera.pos, camera.fovy_deg], (0.55, -0.00075, 0.42, 60))
    assert_same(camera.body, "world")
