"""Writing a recording in LeRobot's format, without LeRobot."""

import json

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import so101_envs
from helpers import make
from so101_envs.control.pace import Pace

FPS = 30
_AV1 = {"g": "2", "crf": "30", "preset": "12"}  # LeRobot's defaults


def encode(file, frames):
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libsvtav1", FPS, options=_AV1)
        stream.height, stream.width = frames[0].shape[:2]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def write_dataset(root, readings, targets, videos=None):
    """The joints have (rows, 6) for each episode, and each video has all the episodes' frames."""

    def new(name):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        return root / name

    lengths = [len(rows) for rows in readings]
    joints = {"dtype": "float32", "shape": [6], "names": list(so101_envs.Follower.names)}
    features = {"action": joints, "observation.state": joints}
    places = {"episode_index": np.arange(len(lengths))}
    for name, frames in (videos or {}).items():
        key, axes = f"observation.images.{name}", ["height", "width", "channels"]
        features[key] = {"dtype": "video", "shape": frames[0].shape, "names": axes}
        places[f"videos/{key}/from_timestamp"] = np.cumsum([0, *lengths[:-1]]) / FPS
        places |= {f"videos/{key}/{part}_index": [0] * len(lengths) for part in ("chunk", "file")}
        encode(new(f"videos/{key}/chunk-000/file-000.mp4"), frames)
    video_path = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    info = {"codebase_version": "v3.0", "robot_type": "so_follower", "fps": FPS}
    new("meta/info.json").write_text(
        json.dumps(info | {"video_path": video_path, "features": features})
    )
    pq.write_table(pa.table(places), new("meta/episodes/chunk-000/file-000.parquet"))
    columns = {
        "episode_index": np.repeat(np.arange(len(lengths)), lengths),
        "timestamp": np.concatenate([np.arange(length) / FPS for length in lengths]),
        "action": list(np.vstack(targets).astype("f")),
        "observation.state": list(np.vstack(readings).astype("f")),
    }
    pq.write_table(pa.table(columns), new("data/chunk-000/file-000.parquet"))
    return root


def teleoperate(root, task, episodes, **keywords):
    """Record the expert at a person's pace, with an unsteady hand. Episode n has the seed n."""
    keywords = {
        "control_hz": FPS,
        "action_mode": "joint_position",
        "max_episode_steps": -1,
    } | keywords
    env = make(episodes, task, autoreset_mode="Disabled", terminate_on_success=False, **keywords)
    rng, expert, follower = (
        np.random.default_rng(0),
        so101_envs.Expert(env),
        so101_envs.Follower(env),
    )
    observation, _ = env.reset(seed=list(range(episodes)))
    tremor, ends, rows = np.zeros((episodes, 6)), np.zeros(episodes, int), []
    while not ends.all() and len(rows) < 40 * FPS:
        tremor[:, :5] += 0.1 * (rng.normal(0, 0.03, (episodes, 5)) - tremor[:, :5])
        wanted = follower.to_radians(follower.from_actions(expert.act())) + tremor
        targets = follower.from_radians(Pace(0.7, 1.2).limit(wanted, observation[:, 6:12], 1 / FPS))
        rows.append((follower.from_radians(observation[:, :6]), targets))
        observation, *_, info = env.step(follower.to_actions(targets))
        ends[info["is_success"] & (ends == 0)] = len(rows)
    parts = np.transpose(rows, (1, 2, 0, 3))
    return write_dataset(
        root, *([x[: end or None] for x, end in zip(p, ends, strict=True)] for p in parts)
    )
