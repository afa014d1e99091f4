"""`so101-envs calibrate`."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from so101_envs._support.files import write_atomically
from so101_envs._support.messages import one_of
from so101_envs._support.progress import waiting
from so101_envs.camera import SHAPE_TOLERANCE, Camera, Intrinsics
from so101_envs.cli.arguments import Calibrate
from so101_envs.cli.checks import check_file, output_file
from so101_envs.keywords import make_config
from so101_envs.real.calibration.correspondences import Correspondences, read_correspondences
from so101_envs.real.calibration.fit import LENSES, Fit, fit_camera, unseen_share
from so101_envs.real.calibration.lens_files import read_intrinsics
from so101_envs.real.calibration.overlay import arm_outline, draw_overlay
from so101_envs.real.units import calibration_named
from so101_envs.scene.build import Scene
from so101_envs.tasks.scenes import scene_of
from so101_renderers.randomize.pictures import read_picture

_WORST_SHOWN = 3


def run(arguments: Calibrate) -> dict[str, Any]:
    out, overlay = _outputs(arguments)
    photo = read_picture(arguments.photo) if arguments.photo else None
    size: Any = arguments.size if photo is None else photo.shape[:2]
    lens = _lens(arguments, size)
    # A fixed camera is placed from the base, which is the world's origin at this height.
    config = make_config(arguments.keywords, {"table_height_m": 0.0, "home_rad": None})
    scene = scene_of(config)
    body = arguments.body or {c.name: c.body for c in scene.robot.cameras}.get(
        arguments.name, "world"
    )
    if arguments.calibration and arguments.units != "lerobot":
        raise ValueError("--calibration says what LeRobot's units mean; add --units lerobot")
    arm = calibration_named(arguments.calibration)
    correspondences = read_correspondences(arguments.csv, scene, body, arguments.units, size, arm)
    if arguments.photo_line not in (None, *correspondences.lines):
        raise ValueError(f"--photo-line {arguments.photo_line} is not a row of {arguments.csv}")
    fit = fit_camera(correspondences.points, correspondences.pixels, size, arguments.fovy, lens)
    pos, quat = fit.pos.tolist(), fit.quat.tolist()
    fovy_deg = min(fit.fovy_deg, 179.0)  # a fisheye's may be more, and its intrinsics say so
    camera = Camera(
        arguments.name,
        pos,
        quat=quat,
        body=body,
        fovy_deg=fovy_deg,
        intrinsics=fit.intrinsics,
        crop="center" if fit.intrinsics else None,
    )
    report = _report(fit, correspondences, camera)
    report["passed"] = fit.rms_px <= arguments.max_error
    if report["passed"]:
        camera.save(out)
        shaped = "" if camera.crop else f" and a resolution shaped like {size}"
        print(f"saved {out}; pass cameras=({str(out)!r},){shaped}")
    else:
        print(
            f"the error is over --max-error {arguments.max_error:g}, so {out} was not written; "
            "check the worst lines and --units, and that the image is not mirrored"
            + ("; a wide lens needs --lens plain or fisheye" if lens == "pinhole" else "")
        )
    if photo is not None:
        row = list(correspondences.lines).index(arguments.photo_line) if arguments.photo_line else 0
        fitted = scene_of(dataclasses.replace(config, cameras=(camera,), resolution=(1, 1)))
        _save_overlay(overlay, photo, fitted, camera.name, correspondences, row, fit)
    return report


def _lens(arguments: Calibrate, size: tuple[int, int]) -> str | Intrinsics:
    """Return the kind of lens to fit, or a known one at the size of these images."""
    if arguments.lens is not None:
        one_of("--lens", arguments.lens, LENSES)
    if arguments.fovy and (arguments.intrinsics or arguments.lens not in (None, "pinhole")):
        raise ValueError("--fovy is for a pinhole, so it goes with neither --intrinsics nor --lens")
    if not arguments.intrinsics:
        return arguments.lens or "pinhole"
    if arguments.lens == "pinhole":
        raise ValueError("with --intrinsics, --lens is the file's model: plain or fisheye")
    lens = read_intrinsics(
        arguments.intrinsics, None if arguments.lens is None else arguments.lens == "fisheye"
    )
    across, down = size[1] / lens.width, size[0] / lens.height
    if abs(across / down - 1) > SHAPE_TOLERANCE:
        raise ValueError(
            f"{arguments.intrinsics} is for images of {lens.width}x{lens.height}, and these are "
            f"{size[1]}x{size[0]}, another shape; calibrate the camera in the mode that you use"
        )
    if across == down == 1:
        return lens
    cx, cy = (lens.cx + 0.5) * across - 0.5, (lens.cy + 0.5) * down - 0.5
    fx, fy = lens.fx * across, lens.fy * down
    return Intrinsics(fx, fy, cx, cy, size[1], size[0], lens.distortion, lens.fisheye)


def _outputs(arguments: Calibrate) -> tuple[Path, Path]:
    if (arguments.photo is None) == (arguments.size is None):
        raise ValueError("give either --photo or --size")
    if not arguments.photo and (arguments.overlay or arguments.photo_line):
        raise ValueError("--overlay and --photo-line need --photo")
    out = arguments.out or Path(f"{arguments.name}.toml")
    overlay = out.with_name(f"{out.stem}-overlay.png")
    if arguments.photo and (arguments.overlay or overlay).resolve() == arguments.photo.resolve():
        raise ValueError(f"the overlay would overwrite the photograph, {arguments.photo}")
    check_file("--out", out, ".toml", arguments.force)
    return out, output_file("--overlay", arguments.overlay, overlay, arguments.force)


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
    if lens := fit.intrinsics:
        print(
            f"  {'fisheye' if lens.fisheye else 'lens':20}f {lens.fx:.1f} by {lens.fy:.1f}, centre "
            f"({lens.cx:.1f}, {lens.cy:.1f}), distortion {np.round(lens.distortion, 4).tolist()}"
        )
        if unseen := unseen_share(lens):
            print(
                f"this distortion does not reach {unseen:.1%} of the frame, in its corners, which "
                "will be black; calibrate with points nearer to them, or crop"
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
    with waiting("rendering the arm"):
        outline = arm_outline(
            scene.model, scene.robot.base, camera, seen.qpos[row], photo.shape[:2]
        )
    caption = f"arm as on line {seen.lines[row]}; error {fit.rms_px:.2f} px rms"
    with write_atomically(path) as file:
        draw_overlay(photo, outline, seen.pixels, fit.reprojected, caption).save(file, "png")
    print(f"saved {path}")
