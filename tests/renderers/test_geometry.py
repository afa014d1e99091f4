"""Levels of detail, and the cache that keeps them."""

import numpy as np
import pytest
import warp as wp

from helpers import scene_of
from so101_envs.bench.generated import lumpy_ball
from so101_renderers import Mesh, Primitive
from so101_renderers.geometry import library
from so101_renderers.geometry.simplify import simplify


@wp.kernel
def distances(mesh: wp.uint64, points: wp.array[wp.vec3], out: wp.array[float]):
    found = wp.mesh_query_point_no_sign(mesh, points[wp.tid()], 10.0)
    nearest = wp.mesh_eval_position(mesh, found.face, found.u, found.v)
    out[wp.tid()] = wp.length(nearest - points[wp.tid()])


def farthest(source, target):
    """From random points all over one mesh to the other, in millimetres for float32's sake."""
    random = np.random.default_rng(0)
    corners = 1e3 * source.vertices[source.faces[random.integers(len(source.faces), size=100_000)]]
    points = np.einsum("ni,nij->nj", random.dirichlet([0.5] * 3, len(corners)), corners)
    with wp.ScopedDevice("cpu"):
        mesh = wp.Mesh(
            wp.array(1e3 * target.vertices, wp.vec3), wp.array(target.faces.ravel(), int)
        )
        out = wp.zeros(len(points))
        wp.launch(distances, len(points), [mesh.id, wp.array(points, wp.vec3), out])
    return out.numpy().max() / 1e3


def assert_simplified_within(mesh, bound_m, share):
    simple = simplify(mesh, bound_m)
    assert len(simple.faces) < share * len(mesh.faces)
    assert max(farthest(mesh, simple), farthest(simple, mesh)) <= bound_m


def test_a_curved_open_mesh_stays_within_the_bound():
    ball = lumpy_ball(60, 0)
    assert_simplified_within(Mesh(0.05 * ball.vertices, ball.faces[:9600]), 5e-4, 0.3)


@pytest.mark.parametrize("name", ["sts3215_03a_v1", "under_arm_so101_v1", "base_so101_v2"])
def test_a_cad_mesh_stays_within_the_bound(menagerie, name):
    model = scene_of(model="menagerie").model
    mesh = model.mesh(name)
    vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
    faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]]
    assert_simplified_within(Mesh(vertices, faces), library.DEFAULT_DETAIL_M, 0.5)


def test_the_cache_is_keyed_by_content_and_rebuilt_when_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("SO101_RENDERERS_CACHE", str(tmp_path))
    built, bake = [], library._bake
    monkeypatch.setattr(library, "_bake", lambda mesh: built.append(1) or bake(mesh))

    def nodes(seed=0, detail_m=0.01):
        return library.make_library([lumpy_ball(20, seed)], detail_m).nodes.numpy().tobytes()

    first = nodes()
    assert nodes() == first and len(built) == 1
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    assert nodes(seed=1) != first != nodes(detail_m=0.0)
    others = next(other for other in tmp_path.iterdir() if other != path).read_bytes()
    for damaged in (
        b"",
        whole[:-100],
        whole[:3000] + b"\xff\xfe" + whole[3002:],
        whole[:10] + b"x" * 200 + whole[210:],
        others,
    ):
        path.write_bytes(damaged)
        built.clear()
        assert nodes() == first == nodes() and len(built) == 1
    monkeypatch.setenv("SO101_RENDERERS_CACHE", str(path / "cannot be a folder"))
    assert nodes() == first


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: Primitive("cone"), "unknown primitive 'cone'"),
        (lambda: Mesh(np.eye(3), [[0, 1, 3]]), "must index the 3 vertices"),
        (lambda: Mesh(np.eye(3), [[0, 1, 2, 0]]), r"faces must have shape \(N, 3\)"),
        (lambda: Mesh(np.full((3, 3), np.nan), [[0, 1, 2]]), "finite"),
        (lambda: Mesh(np.eye(3), [[0, 1, 2]], uvs=np.zeros((3, 2))), "uvs must have shape"),
    ],
)
def test_a_bad_shape_is_named(define, message):
    with pytest.raises(ValueError, match=message):
        define()
