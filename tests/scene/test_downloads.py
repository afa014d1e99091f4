"""YCB's scans and Menagerie's arm, from a server on loopback that stands in for GitHub's."""

import functools
import http.server
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers import scene_of
from so101_envs import objects
from so101_envs._support import downloads
from so101_envs.objects import scans
from so101_envs.robots.sources import MENAGERIE


@pytest.fixture
def served(monkeypatch, tmp_path):
    """Gives a function that publishes a folder as a source's, and the paths that were asked for."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    def publish(source, folder, name=""):
        monkeypatch.delenv(source.variable, raising=False)
        root = tmp_path / "site" / source.repository / source.commit / source.folder
        return shutil.copytree(folder, root / name)

    handler = functools.partial(Handler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(downloads, "SERVER", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv(downloads.CACHE_VARIABLE, str(tmp_path / "cache"))
        yield publish, asked
        server.shutdown()


def test_a_scan_is_downloaded_once_with_its_label_and_mass(served, real_objects):
    publish, asked = served
    publish(scans.SOURCE, real_objects / "ycb")
    with ThreadPoolExecutor() as pool:
        first, *others = pool.map(lambda _: objects.ycb("dice"), range(3))
    assert others == [first, first] and (first.noun, first.mass_kg) == ("die", 0.0052)
    assert sorted(path.rpartition("/ycb/")[2] for path in asked) == [
        f"dice/{name}" for name in ("texture_map.png", "textured.mtl", "textured.obj")
    ]
    assert objects.ycb("dice", scale=2, label="cube").mass_kg == pytest.approx(8 * 0.0052)
    first.path.write_text("damaged in the cache")
    original = real_objects / "ycb/dice/textured.obj"
    assert objects.ycb("dice").path.read_bytes() == original.read_bytes()


def test_a_file_with_another_hash_is_refused_and_not_kept(served, real_objects, tmp_path):
    with (served[0](scans.SOURCE, real_objects / "ycb") / "dice/textured.obj").open("a") as file:
        file.write("# edited\n")
    with pytest.raises(ConnectionError, match=r"SHA256 hash.*SO101_ENVS_YCB"):
        objects.ycb("dice")
    assert not list((tmp_path / "cache").rglob("*.obj"))


def test_the_arms_meshes_are_all_that_is_downloaded(served, menagerie):
    publish, asked = served
    publish(MENAGERIE, menagerie.parent, menagerie.parent.name)
    assert scene_of(model="menagerie").model.camera("wrist_cam").id >= 0
    assert scene_of(model="cad").model.nmesh > 10
    assert len(asked) == len(set(asked)) == 1 + menagerie.read_text().count('.stl"')


def test_a_failed_download_says_what_to_do(served, monkeypatch):
    monkeypatch.delenv(MENAGERIE.variable, raising=False)
    with pytest.raises(ConnectionError, match=r"404.*SO101_ENVS_MENAGERIE.*builtin"):
        scene_of(model="cad")


def test_a_local_folder_that_lacks_a_scan_is_not_replaced_in_silence(real_objects):
    with pytest.raises(ValueError, match=r"SO101_ENVS_YCB names .* no apple/textured.obj"):
        objects.ycb("apple")
