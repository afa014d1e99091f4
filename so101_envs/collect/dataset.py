"""From shards to a LeRobot v3 dataset. LeRobot's own code writes everything in `meta`."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from lerobot.datasets.compute_stats import get_feature_stats
from lerobot.datasets.dataset_metadata import LeRobotDatasetMetadata
from lerobot.datasets.feature_utils import get_hf_features_from_features
from lerobot.datasets.io_utils import write_info

from so101_envs._support.progress import counted
from so101_envs.collect.like import Like
from so101_envs.config import Config
from so101_envs.env.vector import TaskVectorEnv
from so101_envs.integrations.lerobot.wrapper import ROBOT_TYPE
from so101_envs.real.dataset import IMAGES
from so101_envs.real.follower import NAMES
from so101_envs.tasks import registry


def _features(config: Config) -> dict[str, dict[str, Any]]:
    def feature(dtype: str, names: Sequence[str] = ()) -> dict[str, Any]:
        return {"dtype": dtype, "shape": (len(names) or 1,), "names": list(names) or None}

    features = {name: feature("float32", NAMES) for name in ("action", "observation.state")}
    if config.include_state or not config.cameras:
        with contextlib.closing(
            TaskVectorEnv(task=config.task, objects=config.objects, backend="mujoco")
        ) as envs:
            parts = envs.observation_layout.items()
        names = [f"{part}.{i}" for part, at in parts for i in range(at.stop - at.start)]
        features["observation.environment_state"] = feature("float32", names)
    for camera, size in config.image_sizes.items():
        axes = ("height", "width", "channels")
        features[IMAGES + camera] = feature("video", axes) | {"shape": (*size, 3)}
    outcomes = {"next.reward": "float32", "next.success": "bool", "next.done": "bool"}
    return features | {name: feature(dtype) for name, dtype in outcomes.items()}


def build(root: Path, config: Config, like: Like | None, shards: Sequence[Path]) -> list[int]:
    """One shard at a time, each into files of its own. Returns each episode's attempt."""
    fps = config.control_hz / config.action_repeat
    features = like.features if like else _features(config)
    meta = LeRobotDatasetMetadata.create(
        "local/so101_envs",
        fps=int(fps) if fps.is_integer() else fps,
        features={name: x | {"shape": tuple(x["shape"])} for name, x in features.items()},
        robot_type=like.robot_type if like else ROBOT_TYPE,
        root=root,
        use_videos=bool(config.cameras),
    )
    attempts: list[int] = []
    files = 0
    for path in counted(shards, "merging shards"):
        with np.load(path) as shard:
            if shard["kept"].size:
                # Shards of versions 1 and 2 have none, and their tasks had one each.
                usual = [registry.task_of(config).sentence] * shard["kept"].size
                instructions = [*map(str, shard.get("instructions", usual))]
                _add_shard(meta, shard, instructions, *divmod(files, meta.chunks_size))
                attempts, files = attempts + shard["kept"].tolist(), files + 1
    if not like:  # its videos are described in the very words of the other dataset
        meta.update_video_info()
    write_info(meta.info, root)
    meta.finalize()
    return attempts


def _add_shard(meta: Any, shard: Any, instructions: list[str], chunk: int, file: int) -> None:
    def new_path(template: str, **names: str) -> Path:
        path = meta.root / template.format(chunk_index=chunk, file_index=file, **names)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    meta.save_episode_tasks(list(dict.fromkeys(instructions)))
    pixels = {key: shard[f"pixels/{key.removeprefix(IMAGES)}"] for key in meta.video_keys}
    for key in meta.video_keys:
        video = shard[f"video/{key.removeprefix(IMAGES)}"]
        new_path(meta.video_path, video_key=key).write_bytes(video.data)
    frames = {n.removeprefix("frames/"): shard[n] for n in shard.files if n.startswith("frames/")}
    schema = get_hf_features_from_features(meta.features).arrow_schema
    stop = 0
    with pq.ParquetWriter(new_path(meta.data_path), schema) as writer:
        for row, length in enumerate(shard["lengths"].tolist()):
            start, stop, steps = stop, stop + length, np.arange(length)
            columns = {name: values[start:stop] for name, values in frames.items()} | {
                "timestamp": (steps / meta.fps).astype(np.float32),
                "frame_index": steps,
                "episode_index": np.full(length, meta.total_episodes),
                "index": meta.total_frames + steps,
                "task_index": np.full(length, meta.get_task_index(instructions[row])),
            }
            writer.write_table(pa.table({n: list(x) for n, x in columns.items()}, schema))
            # In float32 a nearly constant column's variance would be lost.
            stats = {
                name: get_feature_stats(values.astype(float), axis=0, keepdims=values.ndim == 1)
                for name, values in columns.items()
            }
            place: dict[str, float] = {"data/chunk_index": chunk, "data/file_index": file}
            for key, sample in pixels.items():
                stats[key] = _image_stats(sample[row], length)
                place |= {
                    f"videos/{key}/chunk_index": chunk,
                    f"videos/{key}/file_index": file,
                    f"videos/{key}/from_timestamp": start / meta.fps,
                    f"videos/{key}/to_timestamp": stop / meta.fps,
                }
            meta.save_episode(meta.total_episodes, length, [instructions[row]], stats, place)


def _image_stats(pixels: np.ndarray, frames: int) -> dict[str, np.ndarray]:
    stats = get_feature_stats(pixels / 255, axis=0, keepdims=False)
    return {name: x.reshape(-1, 1, 1) for name, x in stats.items()} | {"count": np.array([frames])}
