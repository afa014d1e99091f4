"""A stand-in for a user's desk and its recording, whose pictures owe nothing to our renderer.

They are MuJoCo's OpenGL images, with shadows, photographs on the table and behind it, a passing
hand, a drifting exposure, a distorted lens and late frames. The servo is not a preset, and the
joints' zeros are up to 2 degrees off. Set MUJOCO_GL before importing this.
"""

import colorsys
import dataclasses
from pathlib import Path

import cv2
import gymnasium as gym
import mujoco
import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

import so101_envs
from so101_envs import randomization as dr
from so101_envs.control.pace import Pace
from so101_envs.robots.servos import PRESETS

FPS, WEBCAM_FPS, SIZE = 30, 29.3, (480, 640)
FOLDED = (0.0, -1.65, 1.55, 1.1, -1.5, 0.0)
_TEXELS = 1536
_WIDER = 1.3  # the undistorted image's field of view, over the lens's


@dataclasses.dataclass
class Webcam:
    """`pos` and `turn` are in the frame of `body`, or from the arm's base. The lens is OpenCV's."""

    body: str
    pos: np.ndarray
    turn: Rotation
    matrix: np.ndarray
    distortion: np.ndarray
    latency_s: float

    @property
    def mean_delay_s(self):
        return self.latency_s + 0.5 / WEBCAM_FPS

    def project(self, points):
        local = self.turn.inv().apply(points - self.pos) * (1, -1, -1)
        zero = np.zeros(3)
        return cv2.projectPoints(local, zero, zero, self.matrix, self.distortion)[0][:, 0]


def _webcam(rng, body, pos, turn, fovy_deg):
    focal = SIZE[0] / 2 / np.tan(np.radians(fovy_deg) / 2)
    x, y = np.array(SIZE[::-1]) / 2 + rng.uniform(-10, 10, 2)
    distortion = np.r_[rng.uniform(-0.2, 0.05), rng.uniform(0.02, 0.08), rng.normal(0, 5e-4, 2)]
    matrix = np.array([[focal, 0, x], [0, focal, y], [0, 0, 1]])
    return Webcam(body, pos, turn, matrix, distortion, rng.uniform(0.01, 0.12))


def _fixed_webcam(rng):
    bearing, elevation = rng.uniform(-2.0, 2.0), rng.uniform(0.35, 1.45)
    level = np.array([np.cos(bearing), np.sin(bearing), 0])
    back = np.cos(elevation) * level + (0, 0, np.sin(elevation))
    right = np.cross([0, 0, 1], level)
    turn = Rotation.from_matrix(np.column_stack([right, np.cross(back, right), back]))
    pos = (0.16, 0, 0.06) + rng.uniform(0.55, 0.8) * back
    turn *= Rotation.from_rotvec(rng.normal(0, 0.05, 3))
    return _webcam(rng, "world", pos, turn, rng.uniform(42, 60))


def _wrist_webcam(rng):
    pos = rng.uniform(-0.006, 0.006, 3) + np.array([0, 0.055, -0.051])
    turn = Rotation.from_rotvec(rng.uniform(-0.12, 0.12, 3) + np.array([-0.57, 0, 0]))
    return _webcam(rng, "gripper", pos, turn, rng.uniform(55, 75))


class Desk:
    """One random desk. `keywords` describe its true physics, and `webcams` its cameras."""

    def __init__(self, seed, photographs):
        self.seed = seed
        rng = np.random.default_rng(seed)
        self.webcams = {"top": _fixed_webcam(rng), "wrist": _wrist_webcam(rng)}
        self.offsets_rad = np.radians(rng.uniform(-2, 2, 6))
        self.width_m = rng.uniform(0.026, 0.034)
        usual = PRESETS[rng.choice(list(PRESETS))]
        varied = ("stall_torque_nm", "no_load_speed_rad_s", "duty_per_rad", "latency_s")
        servo = {name: getattr(usual, name) * rng.uniform(0.85, 1.2) for name in varied}
        middle = rng.uniform(-0.2, 0.2)
        self.keywords = {
            "model": "cad",
            "servo": dataclasses.replace(usual, **servo),
            "control_hz": FPS,
            "home_rad": FOLDED,
            "table_height_m": -float(rng.choice([0, rng.uniform(0, 0.03)])),
            "spawn_distance_m": (0.17, 0.27),
            "spawn_bearing_rad": (middle - 0.65, middle + 0.65),
            "objects": {"item": so101_envs.objects.Box(self.width_m)},
            "zero_offsets_rad": tuple(self.offsets_rad),
            "randomization": dr.Encoder(noise_rad=0.0),
        }
        paths = sorted(Path(photographs).glob("*.[jp][pn]g"))
        table, self._behind = (
            np.asarray(Image.open(path).convert("RGB").resize((_TEXELS, _TEXELS)))
            for path in rng.choice(paths, 2)
        )
        plain = 255 * np.array(colorsys.hsv_to_rgb(*rng.uniform((0, 0, 0.4), (1, 0.5, 0.95))))
        grain = cv2.GaussianBlur(rng.normal(0, rng.uniform(0, 40), table.shape[:2]), (0, 0), 1)
        table = plain + rng.uniform(0.1, 0.9) * (table - plain) + grain[..., None]
        self._table = table.clip(0, 255).astype(np.uint8)
        self.arm_rgb = np.array(colorsys.hsv_to_rgb(*rng.uniform((0, 0, 0.3), (1, 1, 1))))
        if seed % 4 == 0:
            self.arm_rgb = self._table.mean(axis=(0, 1)) / 255
        self._sun = rng.uniform((-0.7, -0.7, -1), (0.7, 0.7, -0.8))

    def make_envs(self, worlds, **keywords):
        keywords = self.keywords | {"autoreset_mode": "Disabled"} | keywords
        envs = gym.make_vec("so101_envs/PickAndPlace-v1", worlds, **keywords).unwrapped
        self._spec, self._opengl = envs.simulation.scene.spec.copy(), None
        return envs

    def teleoperate(self, episodes):
        """Play the expert slowly, with an unsteady hand, and then go back to the start."""
        envs = self.make_envs(
            episodes,
            action_mode="joint_position",
            terminate_on_success=False,
            max_episode_steps=-1,
            device="cpu",
        )
        rng, expert, pace = np.random.default_rng(self.seed), so101_envs.Expert(envs), Pace(1, 1.5)
        follower, rows = so101_envs.Follower(envs), []
        observation, _ = envs.reset(seed=self.seed)
        home, tremor = observation[:, 6:12].copy(), np.zeros((episodes, 6))
        done = np.zeros(episodes, bool)
        for step in range(12 * FPS):
            wanted = follower.to_radians(follower.from_actions(expert.act()))
            tremor[:, :5] += 0.1 * (rng.normal(0, 0.03, (episodes, 5)) - tremor[:, :5])
            wanted = np.where(done[:, None] | (step < 15), home, wanted + tremor)
            target = follower.from_radians(pace.limit(wanted, observation[:, 6:12], 1 / FPS))
            rows.append((envs.get_state().qpos, follower.from_radians(observation[:, :6]), target))
            observation, *_, info = envs.step(follower.to_actions(target))
            done |= info["is_success"]
        self.qpos, self.readings, self.targets = (np.stack(x, 1) for x in zip(*rows, strict=True))

    def _build(self):
        spec, rise = self._spec, -self.keywords["table_height_m"]
        for name, picture in (("desk", self._table), ("wall", self._behind)):
            kind = mujoco.mjtTexture.mjTEXTURE_2D
            texture = spec.add_texture(name=name, type=kind, width=_TEXELS, height=_TEXELS)
            texture.data = picture.tobytes()
            spec.add_material(name=name, specular=0.1).textures[1] = name
        spec.geom("table").material = "desk"
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX, size=(2, 2, 0.01), pos=(0, 0, -0.4), material="wall"
        )
        for geom in spec.geoms:
            if "so101" in geom.meshname:
                geom.rgba = (*self.arm_rgb, 1)
        hand = spec.worldbody.add_body(mocap=True)
        for y, length in ((0, 0.4), (-0.035, 0.05), (0.035, 0.06)):
            ends, kind = (0, y, 0, length, y, 0.3 * length), mujoco.mjtGeom.mjGEOM_CAPSULE
            hand.add_geom(type=kind, fromto=ends, size=(0.022, 0, 0), rgba=(0.85, 0.62, 0.5, 1))
        spec.light("sun").dir, spec.light("sun").pos = self._sun, (0.15, 0, 0) - 0.6 * self._sun
        self._maps, (height, width) = {}, (int(_WIDER * side) for side in SIZE)
        pixels = np.dstack(np.meshgrid(*map(np.arange, SIZE[::-1]))).reshape(-1, 1, 2)
        for name, webcam in self.webcams.items():
            rays = cv2.undistortPoints(pixels.astype(float), webcam.matrix, webcam.distortion)
            focal = 0.99 * (np.array([width, height]) / 2 / np.abs(rays).max(axis=(0, 1))).min()
            places = focal * rays + (np.array([width, height]) - 1) / 2
            self._maps[name] = places.reshape(*SIZE, 2).astype(np.float32)
            spec.body(webcam.body).add_camera(
                name=f"real_{name}",
                pos=np.add(webcam.pos, (0, 0, rise * (webcam.body == "world"))),
                quat=webcam.turn.as_quat(scalar_first=True),
                fovy=np.degrees(2 * np.arctan(height / 2 / focal)),
            )
        spec.visual.global_.offwidth, spec.visual.global_.offheight = width, height
        spec.visual.quality.shadowsize, spec.visual.quality.offsamples = 4096, 0
        model = spec.compile()
        self._data, self._opengl = mujoco.MjData(model), mujoco.Renderer(model, height, width)

    def photograph(self, camera, qpos, episode):
        """Give the latest frame to have arrived, from an episode's (steps, nq) positions so far."""
        if self._opengl is None:
            self._build()
        rng, now_s = np.random.default_rng([self.seed, episode]), (len(qpos) - 1) / FPS
        phase, hand_s, swing = rng.uniform((0, 0, 0), (1, 24, 6.3))
        frames = np.floor((now_s - self.webcams[camera].latency_s) * WEBCAM_FPS + phase)
        time_s, data = (frames - phase) / WEBCAM_FPS, self._data
        data.qpos[:] = [np.interp(time_s * FPS, np.arange(len(qpos)), x) for x in qpos.T]
        data.mocap_pos[0] = (0.25 + 0.25 * (time_s - hand_s) ** 2, 0.15 * np.sin(swing), 0.12)
        mujoco.mj_kinematics(self._opengl.model, data)
        mujoco.mj_comPos(self._opengl.model, data)
        mujoco.mj_camlight(self._opengl.model, data)
        self._opengl.update_scene(data, f"real_{camera}")
        image = cv2.remap(self._opengl.render(), self._maps[camera], None, cv2.INTER_LINEAR)
        gain = (1 + 0.12 * np.sin(0.5 * time_s + swing)) * rng.uniform(0.96, 1.04, 3)
        noise = np.random.default_rng(int(abs(frames))).standard_normal(image.shape, np.float32)
        image = cv2.GaussianBlur(image, (0, 0), 0.7) * gain.astype(np.float32) + 3 * noise
        return image.clip(0, 255).astype(np.uint8)

    def frame(self, camera, episode, row):
        return self.photograph(camera, self.qpos[episode, : row + 1], episode)

    def close(self):
        if self._opengl:
            self._opengl.close()

    def errors_px(self, name, camera, offsets_rad):
        """Give how far the fitted camera puts the workspace from where the true one does.

        Turning everything about the pan's axis changes only how the base looks. So the workspace
        is where the arm's readings say, with the pan's zero as each of the two has it. For a wrist
        camera, it is what lies 15 cm ahead.
        """
        rng = np.random.default_rng(0)
        webcam, lens, axis = self.webcams[name], camera.intrinsics, np.array([0.0388, 0, 0])
        right, left = self.keywords["spawn_bearing_rad"]
        distance, bearing, height = rng.uniform((0.16, right, 0), (0.28, left, 0.12), (300, 3)).T
        points = np.column_stack([distance * np.cos(bearing), distance * np.sin(bearing), height])
        turn = Rotation.from_rotvec((0, 0, offsets_rad[0] - self.offsets_rad[0]))
        if webcam.body != "world":
            ahead = 0.15 * rng.uniform((-0.4, -0.4, -1), (0.4, 0.4, -1), (300, 3))
            points, turn = webcam.pos + webcam.turn.apply(ahead), Rotation.identity()
        matrix = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
        pose = np.array(camera.pos), Rotation.from_quat(camera.quat, scalar_first=True)
        fitted = Webcam("world", *pose, matrix, np.array([*lens.distortion, 0, 0, 0, 0][:4]), 0)
        true = webcam.project(points)
        errors = np.linalg.norm(fitted.project(turn.apply(points - axis) + axis) - true, axis=1)
        return errors[((true >= 0) & (true < SIZE[::-1])).all(axis=1)]
