"""Files of a public repository at one commit, which are downloaded once and checked."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from so101_envs._support.progress import waiting

CACHE_VARIABLE = "SO101_ENVS_CACHE"
SERVER = "https://raw.githubusercontent.com"


@dataclass(frozen=True, kw_only=True)
class Source:
    """A folder of a repository on GitHub. The environment `variable` may name a copy of it."""

    name: str
    repository: str
    commit: str
    folder: str
    variable: str

    def fetch(self, hashes: Mapping[str, str | None]) -> Path:
        """Give a folder that holds those files, which are listed with their SHA-256.

        A user's own copy may be of any version, so it needs only to have the first of them.
        """
        if not (named := os.environ.get(self.variable)):
            return self._download(hashes)
        folder, first = Path(named).expanduser(), next(iter(hashes))
        if not (folder / first).is_file():
            raise ValueError(f"{self.variable} names {folder}, which has no {first}")
        return folder

    def _download(self, hashes: Mapping[str, str | None]) -> Path:
        import pooch

        root = Path(os.environ.get(CACHE_VARIABLE) or pooch.os_cache("so101_envs")).expanduser()
        cache = root / f"{Path(self.repository).name}-{self.commit[:8]}"
        address = "/".join(filter(None, (SERVER, self.repository, self.commit, self.folder)))
        files = pooch.create(cache, f"{address}/", registry=dict(hashes), retry_if_failed=1)
        cache.mkdir(parents=True, exist_ok=True)
        # Processes that start together wait for one download. A read-only cache has no lock.
        lock = FileLock(cache / ".lock") if os.access(cache, os.W_OK) else contextlib.nullcontext()
        try:
            with waiting(f"downloading {self.name}, once"), lock:
                for file in hashes:
                    files.fetch(file)
        except (OSError, ValueError) as error:  # the second is for a wrong hash
            raise ConnectionError(
                f"cannot download {self.name} from {address}: {error}. Mend that, or set "
                f"{self.variable} to a folder that has {next(iter(hashes))}"
            ) from error
        return cache
