"""Stand-ins for a connected browser."""

import pytest

import so101_envs
from so101_envs.viewer.playback import Playback


@pytest.fixture
def watched(monkeypatch):
    """A browser is connected, and nothing waits for it."""
    monkeypatch.setattr(Playback, "is_watched", True)
    hold = Playback.hold

    def once(playback):
        playback._one_step = True
        hold(playback)

    monkeypatch.setattr(Playback, "hold", once)


@pytest.fixture
def attach():
    viewers = []

    def attached(env):
        viewers.append(so101_envs.Viewer(env, port=0))
        return viewers[-1]._playback

    yield attached
    for viewer in viewers:
        viewer.close()
