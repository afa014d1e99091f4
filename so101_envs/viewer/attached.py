"""The viewer, on an environment that someone else steps."""

import random
import sys
from typing import Any

from so101_envs._support.runtime import locked
from so101_envs.env.single import batch_of
from so101_envs.viewer.playback import Playback


class Viewer:
    """Serves a web page on which to watch an environment while your own code steps it.

    It needs the `viewer` extra, and changes no result. Pausing holds your loop inside `step`, until
    you press Play or the tab has been closed for 10 s.

    Args:
        env: An environment from `gym.make_vec` or `gym.make`, with any wrappers.
        host: The address on which to listen. The page has no password.
        port: The default is the first that is free from 8080.

    Attributes:
        url: The page's address.
    """

    @locked
    def __init__(self, env: Any, *, host: str = "127.0.0.1", port: int | None = None) -> None:
        seeded = random.getstate()  # importing viser draws from it
        try:
            self._playback = Playback(batch_of(env, "Viewer"), host, port, "Unlimited")
        finally:
            random.setstate(seeded)
        self.url = self._playback.page.url
        print(f"so101_envs: viewer at {self.url}", file=sys.stderr, flush=True)

    def close(self) -> None:
        """Stop serving. Closing the environment does this too."""
        self._playback.close()
