import contextlib
import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import mujoco
import numpy as np
import pytest
import warp as wp
from grpc_health.v1 import health_pb2, health_pb2_grpc

from helpers import DATA, assert_same, expert_states, make, scene_of
from so101_envs import Camera, Intrinsics, ModelRenderer
from so101_envs import randomization as dr
from so101_envs.cli import main
from so101_envs.config import MODALITIES
from so101_envs.randomization import Randomization
from so101_envs.randomization.rng import keys_of_seeds
from so101_envs.rendering.scene_renderer import RenderConfig
from so101_envs.serve import RenderClient, engine, protocol, wire
from so101_envs.serve.protocol import messages
from so101_envs.serve.server import Listener, Server
from so101_envs.serve.service import Limits, Service

MODEL = scene_of().model
VISUAL = Randomization.preset("visual")
SMALL = {"cameras": "front", "resolution": 24}
Code = grpc.StatusCode


@pytest.fixture(scope="module")
def qpos():
    return np.concatenate([state.qpos for state in expert_states(make(3), 60)[::6]])


@contextlib.contextmanager
def serving(limits=None, shadows=False, **listening):
    limits, listener = limits or Limits(), Listener(**listening)
    made = engine.Engine(
        MODEL, RenderConfig(cameras={}, randomization=VISUAL, shadows=shadows), wp.get_device()
    )
    server = Server(Service(made, VISUAL, limits, listener.token), limits, listener)
    server.engine = made
    try:
        yield server
    finally:
        server.stop(0)


@contextlib.contextmanager
def process(*flags):
    """A real `so101-envs serve`. `ready()` waits for it, and gives its address."""
    command = [sys.executable, "-m", "so101_envs", "serve", "--port=0", *map(str, flags)]
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | paths
    ) as run:
        run.ready = lambda: re.match(r"serving on (127\.0\.0\.1:\d+)", run.stdout.readline())[1]
        try:
            yield run
        finally:
            run.kill()


def in_process(qpos, seeds, cameras=None, randomization=VISUAL, model=MODEL, **options):
    cameras = cameras or {"front": 24}
    renderer = ModelRenderer(model, len(qpos), cameras, randomization=randomization, **options)
    return {name: array.numpy() for name, array in renderer.render(qpos, seeds).items()}


def call(server, method, request):
    with grpc.insecure_channel(server.address) as channel:
        return channel.unary_unary(f"/{protocol.SERVICE}/{method}")(request, timeout=60)


def batch(qpos=MODEL.key_qpos[0], count=1, **fields):
    defaults = {"entries": [{"qpos": qpos}] * count, "height": 8, "width": 8, "cameras": ["front"]}
    return messages.RenderBatchRequest(**defaults | fields).SerializeToString()


def is_healthy(server):
    with grpc.insecure_channel(server.address) as channel:
        request = health_pb2.HealthCheckRequest(service=protocol.SERVICE)
        answer = health_pb2_grpc.HealthStub(channel).Check(request, timeout=10)
    return answer.status == health_pb2.HealthCheckResponse.SERVING


def test_an_entry_has_the_in_process_pixels_in_any_batch(device, qpos, monkeypatch):
    monkeypatch.setattr(engine, "_MOST_CHUNK_WORLDS", 7)
    seeds = np.array([2**64 - 1, *range(len(qpos) - 1)], dtype=np.uint64)
    options = {"modalities": MODALITIES, "track": ["red_cube", "gripper"]}
    expected = in_process(qpos, seeds, dict.fromkeys(("front", "wrist"), (21, 33)), **options)
    random = np.random.default_rng(0)
    picks = [random.permutation(len(qpos))[:count] for count in (30, 1, 8, 7, 15, 2, 30, 3)]
    options |= {"cameras": ["wrist", "front"], "resolution": (21, 33)}
    with serving() as server, RenderClient(server.address) as client:
        results = client.stream(((qpos[rows], seeds[rows]) for rows in picks), ahead=6, **options)
        for rows, frames in zip(picks, results, strict=True):
            assert_same(frames, {name: array[rows] for name, array in expected.items()})
        alone = client.render(qpos, seeds, cameras="wrist", resolution=(21, 33), alpha=True)
        described = client.describe()
    assert list(alone) == ["wrist_rgb"]
    assert_same(alone["wrist_rgb"][..., :3], expected["wrist_rgb"])
    assert_same(alone["wrist_rgb"][..., 3:], 255 * (expected["wrist_segmentation"] >= 0))
    assert described["nq"] == MODEL.nq and described["segment_names"][-1] == "distractor/5"


def test_the_keys_of_many_seeds_are_numpys():
    seeds = [
        0,
        1,
        2**32 - 1,
        2**32,
        2**64 - 1,
        *np.random.default_rng(0).integers(2**63, size=50).tolist(),
    ]
    expected = [np.random.SeedSequence(seed).generate_state(1, np.uint64)[0] for seed in seeds]
    assert_same(keys_of_seeds(seeds), np.array(expected))


def test_our_encoding_is_protobufs():
    arrays = {"a": np.arange(70000, dtype=np.int32).reshape(7, -1), "b": np.ones((1, 3), np.uint8)}
    tensors = [
        {"name": name, "dtype": a.dtype.name, "shape": a.shape, "data": a.tobytes()}
        for name, a in arrays.items()
    ]
    ours = messages.RenderBatchResponse.FromString(
        wire.encode_response(arrays, {"randomization_id": "id"})
    )
    theirs = messages.RenderBatchResponse(tensors=tensors, randomization_id="id")
    assert ours == theirs
    later_fields = b"\x78\x96\x01" + b"\x75abcd" + b"\x69abcdefgh"
    assert_same(wire.decode_response(later_fields + theirs.SerializeToString())[0], arrays)


def test_bad_requests_get_a_clear_status_and_leave_it_serving():
    home = MODEL.key_qpos[0]
    cases = {
        "entry 0 has 19 qpos, and the scene has 20": batch(home[:-1]),
        r"qpos\[3\] = nan": batch(np.where(np.arange(20) == 3, np.nan, home)),
        r"zero quaternion at qpos\[9\]": batch(np.zeros(20)),
        "did you mean 'wrist'": batch(cameras=["writs"]),
        "cameras is empty": batch(cameras=[]),
        "did you mean 'depth'": batch(modalities=["dept"]),
        "did you mean 'red_cube'": batch(track=["redcube"]),
        "alpha is a channel of rgb": batch(modalities=["depth"], alpha=True),
        "entries must be a whole number from 1 to 8, not 9": batch(count=9),
        "entries must be a whole number from 1 to 8, not 0": batch(count=0),
        "width must be a whole number from 1 to 512, not 513": batch(width=513),
        "limit is 1 MiB, or 1 such entries": batch(count=2, height=512, width=512),
    }
    limits = Limits(entries=8, image_side=512, response_bytes=2**20, request_bytes=2**14)
    with serving(limits) as server:
        good = call(server, "RenderBatch", batch())
        for words, request in cases.items():
            with pytest.raises(grpc.RpcError) as caught:
                call(server, "RenderBatch", request)
            assert caught.value.code() == Code.INVALID_ARGUMENT
            assert re.search(words, caught.value.details())
        with pytest.raises(grpc.RpcError):
            call(server, "RenderBatch", b"\xff" * 9)
        with RenderClient(server.address) as client, pytest.raises(ValueError, match="larger than"):
            client.render(np.zeros((200, 20)), range(200), **SMALL)
        assert is_healthy(server) and call(server, "RenderBatch", batch()) == good


def test_a_full_queue_refuses_at_once_and_the_client_waits_its_turn(qpos):
    with serving(Limits(queued=1)) as server, ThreadPoolExecutor(2) as pool:
        entered, render = threading.Event(), server.engine.render
        server.engine.render = lambda *request: (entered.set(), render(*request))[1]
        client = RenderClient(server.address)
        with server.engine._lock:
            first = pool.submit(call, server, "RenderBatch", batch())
            assert entered.wait(30)
            with pytest.raises(grpc.RpcError, match="queue is full at 1") as caught:
                call(server, "RenderBatch", batch())
            assert caught.value.code() == Code.RESOURCE_EXHAUSTED and is_healthy(server)
            second = pool.submit(client.render, qpos[:1], [0], **SMALL)
            with pytest.raises(TimeoutError):
                second.result(0.3)
        assert first.result() and second.result()["front_rgb"].any()


@pytest.mark.parametrize("when", ["waiting", "rendering"])
def test_a_call_that_has_expired_or_been_cancelled_is_not_rendered(monkeypatch, when):
    monkeypatch.setattr(engine, "_MOST_CHUNK_WORLDS", 2)
    chunks, draw, checks = [], engine._ChunkRenderer.draw, queue.SimpleQueue()

    def counted(chunk_renderer, qpos, keys):
        chunks.append(len(keys))
        if when == "rendering" and len(chunks) == 1:
            abandon()
        draw(chunk_renderer, qpos, keys)

    def abandon():
        is_wanted = checks.get(timeout=30)
        if when == "rendering":
            pending.cancel()
        while is_wanted():  # its deadline ends this, at the latest
            time.sleep(0.01)

    monkeypatch.setattr(engine._ChunkRenderer, "draw", counted)
    with serving() as server, grpc.insecure_channel(server.address) as channel:
        render = server.engine.render
        server.engine.render = lambda *request: (checks.put(request[-1]), render(*request))[1]
        method = channel.unary_unary(f"/{protocol.SERVICE}/RenderBatch")
        with server.engine._lock:
            pending = method.future(batch(count=8), timeout=1 if when == "waiting" else 60)
            if when == "waiting":
                abandon()
        while when == "rendering" and not chunks:
            time.sleep(0.01)
        assert call(server, "RenderBatch", batch())
    assert chunks == {"waiting": [1], "rendering": [2, 1]}[when]


def test_an_update_is_whole_or_nothing_and_reaches_every_server(qpos, tmp_path):
    green = dr.Color(names="table", hue=0.33, saturation=1)
    expected = in_process(qpos[:2], [0, 1], randomization=green)
    with serving() as first, serving() as second:
        client = RenderClient([first.address, second.address])
        before = client.render(qpos[:2], [0, 1], **SMALL)
        for bad, words in (
            ([green, dr.Hide(names="tabel")], "did you mean 'table'"),
            ([green, dr.Background(folder=tmp_path)], "only those folders"),
        ):
            with pytest.raises(ValueError, match=words):
                client.update(bad)
        for _ in range(2):
            assert_same(client.render(qpos[:2], [0, 1], **SMALL), before)
        client.update(green)
        RenderClient(first.address).update(None)  # someone else's
        for _ in range(4):
            assert_same(client.render(qpos[:2], [0, 1], **SMALL), expected)
        assert first.engine.description == second.engine.description


def test_servers_that_differ_are_not_mixed(qpos):
    with serving() as first, serving() as second, serving(shadows=True) as third:
        RenderClient(second.address).update(None)
        for other, words in ((second, "another randomization"), (third, "another scene")):
            with pytest.raises(ValueError, match=words):
                list(
                    RenderClient([first.address, other.address]).stream(
                        [(qpos[:1], [0])] * 4, **SMALL
                    )
                )


def test_another_lens_is_another_scene():
    ids = set()
    for fx, k1 in ((600, 0), (610, 0), (600, 0.1)):
        lens = Intrinsics(fx, 600, 320, 240, 640, 480, distortion=(k1, 0, 0, 0))
        camera = Camera("desk", (0.5, 0, 0.3), look_at=(0, 0, 0), intrinsics=lens)
        ids.add(engine._scene_id(scene_of(cameras=[camera]).model, RenderConfig(cameras={})))
    assert len(ids) == 3


def test_tls_and_the_token(qpos, tmp_path):
    import trustme

    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    files = {"certificate": tmp_path / "cert.pem", "key": tmp_path / "key.pem"}
    with serving(**files, token="sesame") as server:
        client = RenderClient(server.address, token="sesame", tls=tmp_path / "ca.pem")
        assert client.render(qpos[:1], [0], **SMALL)["front_rgb"].any()
        for token in (None, "sesam"):
            client = RenderClient(server.address, token=token, tls=tmp_path / "ca.pem")
            for attempt in (client.describe, lambda client=client: client.update(None)):
                with pytest.raises(PermissionError):
                    attempt()
        for tls in (False, True):
            with pytest.raises(ConnectionError, match="UNAVAILABLE"):
                RenderClient(server.address, token="sesame", tls=tls).describe()
    for partial in ({}, files, {"token": "sesame"}):
        with pytest.raises(ValueError, match="not loopback"):
            Listener(host="0.0.0.0", **partial)
    with pytest.raises(ValueError, match="must be a PEM certificate"):
        Listener(certificate=tmp_path / "ca.pem", key=tmp_path / "key.pem")
    with pytest.raises(ValueError, match="not loopback"):
        RenderClient("render.invalid:50051", token="sesame")


def test_a_server_that_is_killed_costs_no_frame(qpos):
    batches = [(qpos[i : i + 3], range(3 * i, 3 * i + 3)) for i in range(27)]
    expected = in_process(np.concatenate([q for q, _ in batches]), range(81))["front_rgb"]
    with process("--randomization=visual") as doomed, process("--randomization=visual") as spare:
        client = RenderClient([doomed.ready(), spare.ready()])
        frames = []
        for result in client.stream(batches, **SMALL):
            frames.append(result["front_rgb"])
            if len(frames) == 6:  # stop it first, so that batches are certainly under way there
                doomed.send_signal(signal.SIGSTOP)
                threading.Timer(1.0, doomed.kill).start()
        assert_same(np.concatenate(frames), expected)
        assert client._links[0].failed_at > 0 and doomed.wait() == -signal.SIGKILL
        spare.terminate()
        assert spare.wait(30) == 0
        with pytest.raises(ConnectionError, match="no server could answer"):
            client.render(qpos[:1], [0], **SMALL)


def test_it_serves_any_mjcf_with_a_camera_file(tmp_path):
    Camera("extra", (2, 0, 1), look_at=(0, 0, 0)).save(tmp_path / "extra.toml")
    model = mujoco.MjModel.from_xml_path(str(DATA / "gallery.xml"))
    name, rest = model.camera(0).name, model.qpos0[None]
    with process("--mjcf", DATA / "gallery.xml", "--camera", tmp_path / "extra.toml") as server:
        client = RenderClient(server.ready())
        frames = client.render(rest, [0], cameras=[name, "extra"], resolution=24)
    assert frames.pop("extra_rgb").std() > 10
    assert_same(frames, in_process(rest, [0], {name: 24}, None, model))


def test_the_command_refuses_wrong_use(capsys):
    with serving() as server:
        assert main(["serve", "--port", server.address.rpartition(":")[2]]) == 2
    assert "already in use" in capsys.readouterr().err
    assert main(["serve", "--host=0.0.0.0"]) == 2
    assert "needs TLS" in capsys.readouterr().err
    assert main(["serve", "--print-proto"]) == 0
    assert capsys.readouterr().out == protocol.PROTO.read_text()


def test_the_command_serves_any_task():
    env = make(1, "PickAndPlace-v1", **SMALL)
    observation, _ = env.reset(seed=[5])
    with process("--task=PickAndPlace-v1", "--device=cpu") as run, RenderClient(run.ready()) as c:
        frames = c.render(env.get_state().qpos, [5], **SMALL)
    assert_same(frames["front_rgb"], observation["front_rgb"])
