"""A job from start to finish: record what is missing, then merge."""

import contextlib
from pathlib import Path
from typing import Any

from so101_envs._support.progress import bar, waiting
from so101_envs.collect.folder import Folder
from so101_envs.collect.job import Job
from so101_envs.collect.record import RECORD, read_record, write_record
from so101_envs.collect.workers import LocalWorkers, RayWorkers

# A job is given up when, after this many attempts, under this share of them has been kept.
_PATIENCE, _LEAST_KEPT = 64, 0.02


def collect(job: Job, out: Path, worlds: int | None, ray: str | None) -> dict[str, Any]:
    """Prints as it goes, and returns the report."""
    for line in job.demos.said if job.demos else ():
        print(line)
    folder = Folder(out, job.settings())
    with folder.claimed():
        if not folder.is_complete:
            if folder.shards:
                print(f"resuming with {folder.totals['episodes']} of {job.episodes} episodes")
            if folder.totals["episodes"] < job.episodes:
                workers = RayWorkers(job, worlds, ray) if ray else LocalWorkers(job, worlds)
                with contextlib.closing(workers):
                    _record(job, folder, workers)
            if folder.totals["episodes"] < job.episodes:
                print(f"gave up, since hardly any attempt is kept: {_summary(folder.totals)}")
                return {"passed": False, **folder.totals}
            _merge(job, folder)
    totals = read_record(out / "meta" / RECORD)["totals"]
    print(f"{out} is complete: {_summary(totals)}")
    if job.demos:
        totals |= {"covered": totals["episodes"] / totals["layouts"]}
        print(
            f"{totals['episodes'] / totals['attempts']:.0%} of the attempts succeeded, and they "
            f"cover {totals['covered']:.1%} of the layouts that were drawn from the spawn area"
        )
    return {"passed": True, "out": str(out), **totals}


def _record(job: Job, folder: Folder, workers: LocalWorkers | RayWorkers) -> None:
    totals = folder.totals
    with bar("episodes", job.episodes, totals["episodes"]) as progress:
        while ranges := folder.missing(workers.shard_size):
            for attempts, shard in workers.record(ranges):
                folder.add(attempts, shard)
                progress.update(totals["episodes"] - progress.n)
                if (
                    totals["layouts"] >= _PATIENCE
                    and totals["episodes"] < _LEAST_KEPT * totals["layouts"]
                ):
                    return


def _merge(job: Job, folder: Folder) -> None:
    with waiting("loading LeRobot"):
        from so101_envs.collect import dataset
    with folder.building() as root:
        shards = [folder.shards[r] for r in sorted(folder.shards, key=lambda r: r.start)]
        seeds = [
            job.seed_of(attempt) for attempt in dataset.build(root, job.config, job.like, shards)
        ]
        entries = {"settings": folder.settings, "totals": folder.totals, "seeds": seeds}
        write_record(root / "meta" / RECORD, **entries)


def _summary(totals: dict[str, int]) -> str:
    unsuccessful = totals["attempts"] - totals["episodes"] - totals["failed"]
    return (
        f"{totals['episodes']} episodes ({totals['successes']} succeeded), "
        f"{totals['frames']} frames"
        + (f"; left out {totals['failed']} whose physics failed" if totals["failed"] else "")
        + (f"; left out {unsuccessful} that did not succeed" if unsuccessful else "")
    )
