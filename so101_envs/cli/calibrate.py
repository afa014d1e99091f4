"""`so101-envs calibrate`."""

import dataclasses
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from so101_envs import tasks
from so101_envs._support.files import write_atomically
from so101_envs._support.progress import waiting
from so101_envs.cli.checks import check_file
from so101_envs.real.calibration.correspondences import Correspondences, read_correspondences
from so101_envs.real.calibration.fit import Fit, fit_camera
from so101_envs.real.calibration.overlay import arm_outline, draw_overlay
from so101_envs.real.units import calibration_named
from so101_envs.rendering.camera import Camera
from so101_envs.scene.build import Scene
from so101_envs.tasks.scenes import scene_of
from so101_renderers.randomize.pictures import read_picture

_WORST_SHOWN = 3


def run(arguments: Namespace) -> dict[str, Any]:
    out, overlay = _outputs(arguments)
    photo = read_picture(arguments.photo) if arguments.photo else None
    size = arguments.size if photo is None else photo.shape[:2]
    scene = scene_of(arguments.task, arguments.robot, arguments.model)
    body = arguments.body or {c.name: c.body for c in scene.robot.cameras}.get(
        arguments.name, "world"
    )
    if arguments.calibration and arguments.units != "lerobot":
        raise ValueError("--calibration says what LeRobot's units mean; add --units lerobot")
    arm = calibration_named(arguments.calibration, tasks.get(arguments.task).is_v0)
    correspondences = read_correspondences(arguments.csv, scene, body, arguments.units, size, arm)
    if arguments.photo_line not in (None, *correspondences.lines):
        raise ValueError(f"--photo-line {arguments.photo_line} is not a row of {arguments.csv}")
    fit = fit_camera(correspondences.points, correspondences.pixels, size, arguments.fovy)
    pos, quat = fit.pos.tolist(), fit.quat.tolist()
    camera = Camera(arguments.name, pos, quat=quat, body=body, fovy_deg=fit.fovy_deg)
    report = _report(fit, correspondences, camera)
    report["passed"] = fit.rms_px <= arguments.max_error
    if report["passed"]:
        camera.save(out)
        print(f"saved {out}; pass cameras=({str(out)!r},) and a resolution shaped like {size}")
    else:
        print(
            f"the error is over --max-error {arguments.max_error:g}, so {out} was not written; "
            "check the worst lines and --units, and that the image is not mirrored"
        )
    if photo is not None:
        row = list(correspondences.lines).index(arguments.photo_line) if arguments.photo_line else 0
        fitted = scene_of(arguments.task, arguments.robot, arguments.model, [camera])
        _save_overlay(overlay, photo, fitted, camera.name, correspondences, row, fit)
    return report


def _outputs(arguments: Namespace) -> tuple[Path, Path]:
    if not arguments.photo and (arguments.overlay or arguments.photo_line):
        raise ValueError("--overlay and --photo-line need --photo")
    out = arguments.out or Path(f"{arguments.name}.toml")
    overlay = arguments.overlay or out.with_name(f"{out.stem}-overlay.png")
    check_file("--out", out, ".toml")
    if arguments.photo:
        check_file("--overlay", overlay, ".png")
        if overlay.resolve() == arguments.photo.resolve():
            raise ValueError(f"the overlay would overwrite the photograph, {overlay}")
    if out.exists() and not arguments.force:
        raise ValueError(f"{out} exists; choose another --out, or pass --force to replace it")
    return out, overlay


def _report(fit: Fit, correspondences: Correspondences, camera: Camera) -> dict[str, Any]:
    worst = np.argsort(-fit.errors_px)[:_WORST_SHOWN]
    lines = ", ".join(f"line {correspondences.lines[i]} ({fit.errors_px[i]:.1f} px)" for i in worst)
    print(
        f"camera {camera.name!r} on {camera.body!r}, from {len(correspondences.lines)} points\n"
        f"  reprojection error  {fit.rms_px:.2f} px rms; worst: {lines}\n"
        f"  position            {np.round(fit.pos, 4).tolist()} m, "
        f"+-{1000 * fit.position_std_m:.1f} mm\n"
        f"  orientation         {np.round(fit.quat, 4).tolist()}, "
        f"+-{fit.orientation_std_deg:.2f} deg\n"
        f"  vertical view       {fit.fovy_deg:.2f} deg, +-{fit.fovy_std_deg:.2f}"
    )
    doubts = {name: value for name, value in vars(fit).items() if "_std_" in name}
    errors = dict(zip(map(str, correspondences.lines), fit.errors_px.tolist(), strict=True))
    return {
        "camera": dataclasses.asdict(camera),
        "rms_px": fit.rms_px,
        "errors_px": errors,
        **doubts,
    }


def _save_overlay(
    path: Path,
    photo: np.ndarray,
    scene: Scene,
    camera: str,
    seen: Correspondences,
    row: int,
    fit: Fit,
) -> None:
    with waiting("drawing the arm"):
        outline = arm_outline(
            scene.model, scene.robot.base, camera, seen.qpos[row], photo.shape[:2]
        )
    caption = f"arm as on line {seen.lines[row]}; error {fit.rms_px:.2f} px rms"
    with write_atomically(path) as file:
        draw_overlay(photo, outline, seen.pixels, fit.reprojected, caption).save(file, "png")
    print(f"saved {path}")
