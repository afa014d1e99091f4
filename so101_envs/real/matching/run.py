"""A match from start to finish, and the files that it writes."""

import dataclasses
import io
import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from so101_envs import randomization as dr
from so101_envs._support import documents
from so101_envs._support.files import write_atomically
from so101_envs._support.progress import COMPILING, bar, waiting
from so101_envs.camera import POSE_TAG, Camera
from so101_envs.keywords import SETUP_VERSION, make_config
from so101_envs.real.dataset import Dataset
from so101_envs.real.identify import Fit, identify
from so101_envs.real.matching import cameras, pictures, randomization, report
from so101_envs.real.matching.arm import CadArm
from so101_envs.real.matching.cameras import CameraFit
from so101_envs.real.matching.desk import Finding, Survey
from so101_envs.real.matching.frames import masked_quantile
from so101_envs.real.matching.view import OFFSETS
from so101_envs.rendering.model_renderer import ModelRenderer
from so101_envs.robots.profiles import SO101
from so101_envs.robots.servos import PRESETS
from so101_envs.scene.build import build_scene
from so101_envs.scene.config import MOST_OFFSET_RAD, SceneConfig

SETUP, SHEET, REPORT = "setup.toml", "sheet.jpg", "report.txt"
_TRAINING_PIXELS = 80 * 60


def match(dataset: Dataset, out: Path) -> list[Finding]:
    """Write the setup file, and all that it names, into a folder. The setup file comes last."""
    SceneConfig(control_hz=dataset.fps)
    dataset.check_videos()
    with waiting(COMPILING):
        arm = CadArm()
    with bar("steps of the cameras' fit") as progress:
        fits, solution = cameras.fit_cameras(dataset, arm, progress.update)
    survey = Survey(arm.scene, dataset.log.episodes, solution)
    keywords: dict[str, Any] = {"model": "cad", "shadows": True, "control_hz": dataset.fps}
    keywords |= survey.keywords
    servo, finding = _fit_servo(dataset)
    findings = [finding, report.of_zeros(solution), *survey.findings]
    findings += [line for fit in fits for line in report.of_camera(fit, dataset.fps)]
    if (
        solution.covariances
        and np.abs(offsets := solution.shared[OFFSETS]).max() <= MOST_OFFSET_RAD
    ):
        keywords["zero_offsets_rad"] = offsets.round(4).tolist()
    if servo:
        servo.servo.save(out / "servo.toml")
        keywords["servo"] = "servo.toml"
    stems = _stems(fits)
    for fit in fits:
        _camera(fit, dataset.cameras[fit.name]).save(out / f"{stems[fit.name]}.toml")
        _save_frame(fit, solution.shared, out / f"{stems[fit.name]}-frame.png")
    keywords["cameras"] = [f"{stem}.toml" for stem in stems.values()]
    keywords["resolution"] = {name: _training_size(size) for name, size in dataset.cameras.items()}
    with waiting("taking the arm out of the pictures"):
        backgrounds, table = _save_looks(fits, solution.shared, survey, stems, out)
    has_colour = any(fit.printed_rgb is not None for fit in fits)
    for what, is_found in (("arm colour", has_colour), ("table look", table is not None)):
        said = f"judge it in {SHEET}" if is_found else "no camera shows it"
        findings.append(Finding(what, "unsure" if is_found else "default", said))
    doubt = float(np.clip(0.1 * servo.rms_deg["held_out"], 0.1, 0.3)) if servo else None
    varied = randomization.matched(fits, solution, doubt, backgrounds, table, dataset.fps)
    varied.save(out / "randomization.toml")
    keywords["randomization"] = "randomization.toml"
    with write_atomically(out / REPORT) as file:
        file.write("".join(f"{line}\n" for line in lines_of(findings)).encode())
    documents.save(out / SETUP, keywords, SETUP_VERSION)
    if fits:
        _save_picture(_sheet(fits, solution.shared, out / SETUP), out / SHEET)
    return findings


def lines_of(findings: list[Finding]) -> list[str]:
    width = max(len(each.what) for each in findings)
    return [f"{each.what:<{width}}  {each.verdict:<7}  {each.said}" for each in findings]


def _fit_servo(dataset: Dataset) -> tuple[Fit | None, Finding]:
    try:
        with bar("fitting the servo") as progress:
            fit = identify(dataset.log.episodes, PRESETS, 0.0, progress.update)
    except ValueError as error:
        return None, Finding("servo", "default", str(error))
    return None if fit.too_small else fit, report.of_servo(fit)


def _stems(fits: list[CameraFit]) -> dict[str, str]:
    """Give each camera's files a name that is safe on any system, and is no other's."""
    stems = [re.sub(r"[^a-z0-9_]", "_", fit.name.lower())[:40] for fit in fits]
    return {
        fit.name: f"camera-{stem}" + f"-{index}" * (stems.count(stem) > 1)
        for index, (fit, stem) in enumerate(zip(fits, stems, strict=True))
    }


def _camera(fit: CameraFit, size: tuple[int, int]) -> Camera:
    usual = next(c for c in SO101.cameras if (c.body != "world") == bool(fit.view.body))
    if fit.is_found:
        return fit.view.pose.camera(fit.name, usual.body, size)
    return dataclasses.replace(usual, name=fit.name)


def _training_size(size: tuple[int, int]) -> str:
    scale = min(math.sqrt(_TRAINING_PIXELS / math.prod(size)), 1.0)
    height, width = (2 * max(round(side * scale / 2), 1) for side in size)
    return f"{width}x{height}"


def _save_picture(picture: Image.Image, path: Path, **options: Any) -> Path:
    picture.save(data := io.BytesIO(), Image.registered_extensions()[path.suffix], **options)
    with write_atomically(path) as file:
        file.write(data.getvalue())
    return path.absolute()


def _save_frame(fit: CameraFit, shared: np.ndarray, path: Path) -> None:
    """Save the stillest frame, tagged with its camera and the arm's pose, for the viewer."""
    index, tags = np.abs(fit.view.speeds(shared)).max(axis=1).argmin(), PngInfo()
    joints = fit.view.joints(shared)[index].tolist()
    tags.add_text(POSE_TAG, json.dumps({"version": 1, "camera": fit.name, "joints_rad": joints}))
    _save_picture(Image.fromarray(fit.view.frames[index]), path, pnginfo=tags)


def _save_looks(
    fits: list[CameraFit], shared: np.ndarray, survey: Survey, stems: dict[str, str], out: Path
) -> tuple[dict[str, Path], Path | None]:
    """Save each fixed camera's background, and the table from above."""
    desk, backgrounds, sights = make_config(survey.keywords).desk, {}, []
    for fit in (fit for fit in fits if fit.is_found):
        images = fit.view.frames
        hidden = pictures.hidden_pixels(fit.view, shared, survey.places, desk.table_height_m)
        if not fit.view.body:
            images = masked_quantile(images, hidden, pictures.UNSHADED_SHARE)[None]
            hidden, path = (
                np.zeros(images.shape[:3], bool),
                out / f"{stems[fit.name]}-background.png",
            )
            backgrounds[fit.name] = _save_picture(Image.fromarray(images[0]), path)
        sights.append((fit.view, images, hidden))
    if not sights:
        return backgrounds, None
    picture = Image.fromarray(pictures.table_top(sights, shared, desk))
    return backgrounds, _save_picture(picture, out / "table.jpg", quality=92)


def _sheet(fits: list[CameraFit], shared: np.ndarray, setup: Path) -> Image.Image:
    """Render what the files that were written describe, at the middle of each of their ranges."""
    config, rows = make_config({"setup": setup}), {}
    looks = [
        _middle(each)
        for each in config.randomization.components
        if isinstance(each, dr.GreenScreen) or getattr(each, "names", ("*",)) != ("*",)
    ]
    model = build_scene(config).model
    for fit in fits:
        chosen = np.linspace(0, len(fit.view.frames) - 1, pictures.SHEET_ROWS).astype(int)
        sizes = {each.name: each.view.size_at(240) for each in fits}
        renderer = ModelRenderer(model, len(chosen), sizes, randomization=looks, device="cpu")
        images = renderer.render(fit.view.joints(shared)[chosen])[f"{fit.name}_rgb"].numpy()
        rows[fit.name] = fit.view.frames[chosen], images
    return pictures.sheet(rows)


def _middle(component: Any) -> Any:
    if isinstance(component, dr.Color):
        means: Any = {n: sum(getattr(component, n)) / 2 for n in ("hue", "saturation", "value")}
        return dataclasses.replace(component, **means)
    centred = {"offset": 0} if isinstance(component, dr.Texture) else {}
    return dataclasses.replace(component, probability=1, **centred)
