"""Mesh files as exporters write them, and the solids that come of them."""

import tracemalloc

import numpy as np
import pytest
import trimesh
from PIL import Image

from helpers import open_box, scene_of
from so101_envs import objects
from so101_envs.scene.meshes import decompose
from so101_envs.scene.shapes import measure, survey

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
SIDES = (0.04, 0.03, 0.02)
BRICK_KG = 600 * np.prod(SIDES)


def saved(mesh, path, **keywords):
    mesh.export(path)
    return objects.Mesh(path, **keywords)


def two_bricks():
    low = trimesh.creation.box(SIDES)
    return low, low.copy().apply_translation((0.01, 0, 0.021))


def textured_obj(folder, named):
    brick = trimesh.creation.box(SIDES)
    lines = ["mtllib brick.mtl", *(f"v {x} {y} {z}" for x, y, z in brick.vertices)]
    lines += ["vt 0 0", "vt 1 0", "vt 0 1", "usemtl paint"]
    lines += [f"f {a}/1 {b}/2 {c}/3" for a, b, c in brick.faces + 1]
    (folder / "brick.obj").write_text("\n".join(lines) + "\n")
    (folder / "brick.mtl").write_text(f"newmtl paint\nKd 0.8 0.8 0.8\nmap_Kd {named}\n")
    return objects.Mesh(folder / "brick.obj")


@pytest.mark.parametrize(
    ("named", "actual"),
    [
        ("textures\\a b.png", "textures/a b.png"),
        ("C:\\Users\\me\\wood.png", "wood.png"),
        ("/home/me/model/maps/wood.png", "maps/wood.png"),
        ("-bm 0.5 -clamp on -s 1 1 1 2.png", "2.png"),
        ("WOOD.PNG", "textures/wood.png"),
        ("../wood.png", "../wood.png"),
    ],
)
def test_an_objs_texture_is_found_wherever_its_exporter_left_it(tmp_path, named, actual):
    (tmp_path / "model").mkdir()
    (picture := tmp_path / "model" / actual).parent.mkdir(exist_ok=True)
    Image.new("RGB", (8, 8), (0, 200, 0)).save(picture)
    (surface,) = survey(textured_obj(tmp_path / "model", named)).surfaces
    assert (surface.image == (0, 200, 0)).all()


def test_a_textures_scale_and_offset_are_applied(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "wood.png")
    (surface,) = survey(textured_obj(tmp_path, "-s 3 2 -o 0.5 0 wood.png")).surfaces
    assert {*map(tuple, surface.uvs)} == {(0.5, 1), (3.5, 1), (0.5, -1)}


@pytest.mark.parametrize("lost", ["wood.png", "brick.mtl", "the end of wood.png", "the paint"])
def test_lost_colours_are_reported(tmp_path, lost):
    Image.effect_noise((64, 64), 50).save(picture := tmp_path / "wood.png")
    brick = textured_obj(tmp_path, "wood.png")
    if lost.startswith("the end"):
        picture.write_bytes(picture.read_bytes()[:500])
    elif lost == "the paint":
        (tmp_path / "brick.mtl").write_text("")
    else:
        (tmp_path / lost).unlink()
    with pytest.warns(UserWarning, match=f"lost colours: .*{lost.split()[-1]}"):
        assert survey(brick).surfaces[0].image is None


def test_a_glbs_linear_colours_are_converted_and_its_vertex_colours_kept(tmp_path):
    plain, painted = two_bricks()
    material = trimesh.visual.material.PBRMaterial(baseColorFactor=(0.216, 0.0, 1.0, 1.0))
    plain.visual = trimesh.visual.TextureVisuals(material=material)
    painted.unmerge_vertices()
    is_top = np.repeat(painted.face_normals[:, 2] > 0.5, 3)[:, None]
    painted.visual.vertex_colors = np.where(is_top, (255, 0, 0, 255), (0, 55, 0, 255))
    shape = survey(saved(trimesh.Scene([plain, painted]), tmp_path / "bricks.glb"))
    found = {tuple(np.round(each.color, 2)): len(each.faces) for each in shape.surfaces}
    assert found == {(0.5, 0, 1): 12, (1, 0, 0): 2, (0, 0.5, 0): 10}


def test_a_glb_that_draco_compressed_is_read(tmp_path):
    data = trimesh.exchange.gltf.export_glb(trimesh.creation.box(SIDES), extension_draco=True)
    assert b"KHR_draco" in data
    (tmp_path / "brick.glb").write_bytes(data)
    shape = measure(objects.Mesh(tmp_path / "brick.glb", up="z"))
    np.testing.assert_allclose(shape.size_m, SIDES, atol=1e-5)


@pytest.mark.parametrize("kind", ["stl", "stl_ascii", "obj", "glb"])
@pytest.mark.parametrize("share", [0.3, 0.6, 0.8, 0.95])
def test_a_file_that_is_cut_short_is_refused(tmp_path, kind, share):
    ball = trimesh.creation.icosphere(2, 0.02)
    data = ball.export(file_type=kind)
    data = data if isinstance(data, bytes) else data.encode()
    data *= 2 if kind == "stl_ascii" else 1  # two solids, of which the first may be whole
    (path := tmp_path / f"ball.{kind[:3]}").write_bytes(data[: int(share * len(data))])
    with pytest.raises(ValueError, match="cut short"):
        survey(objects.Mesh(path))


def damaged(brick, how):
    if how == "inside out":
        return trimesh.Trimesh(brick.vertices, brick.faces[:, ::-1], process=False)
    fine = brick.subdivide().subdivide()
    faces = fine.faces.copy()
    faces[::5] = faces[::5, ::-1] if how == "some faces flipped" else faces[::5]
    return trimesh.Trimesh(fine.vertices, faces[how == "a small hole" :], process=False)


@pytest.mark.parametrize("how", ["inside out", "some faces flipped", "a small hole"])
def test_a_slightly_damaged_solid_is_mended(tmp_path, how):
    shape = measure(saved(damaged(trimesh.creation.box(SIDES), how), tmp_path / "brick.stl"))
    assert shape.mass_kg == pytest.approx(BRICK_KG, rel=1e-4) and len(shape.colliders) == 1


def test_a_void_weighs_nothing_and_a_body_that_is_inside_out_weighs_its_own(tmp_path):
    low, high = two_bricks()
    void = damaged(trimesh.creation.box(np.divide(SIDES, 2)), "inside out")
    high.apply_scale(0.99)
    whole = trimesh.util.concatenate([low, void, damaged(high, "inside out")])
    expected = BRICK_KG * (1 - 1 / 8 + 0.99**3)
    assert survey(saved(whole, tmp_path / "a.stl")).mass_kg == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("sides", [1, 2])
def test_an_open_surface_is_a_shell_and_not_a_block(tmp_path, sides):
    tray = trimesh.creation.box((0.11, 0.11, 0.04))
    faces = tray.faces[tray.face_normals[:, 2] < 0.5]
    tray = trimesh.Trimesh(tray.vertices, np.vstack([faces, faces[:, ::-1]][:sides]), process=False)
    with pytest.warns(UserWarning, match="no inside, so it is given walls 2 mm thick"):
        shape = measure(saved(tray, tmp_path / "tray.stl"))
    assert shape.cavity.depth_m == pytest.approx(0.04, abs=0.002) and 0.015 < shape.mass_kg < 0.04


@pytest.mark.parametrize(
    ("size", "wall", "floor"),
    [((150, 100, 60), 0.6, 0.6), ((100, 100, 30), 1.2, 1.2), ((100, 90, 40), 35, 30)],
)
def test_a_hollow_is_found_whatever_its_walls(tmp_path, size, wall, floor):
    cavity = measure(saved(open_box(size, wall, floor), tmp_path / "box.stl", scale=0.001)).cavity
    np.testing.assert_allclose(cavity.half_m, np.divide(size[:2], 2000) - wall / 1000, atol=0.003)
    np.testing.assert_allclose(cavity.floor, (0, 0, (floor - size[2] / 2) / 1000), atol=0.0015)
    assert not cavity.is_round


def test_a_printed_box_has_its_true_opening_and_mass(real_objects):
    path = real_objects / "printed" / "depot_box.stl"
    shape = survey(objects.Mesh(path, 0.001))
    np.testing.assert_allclose(shape.cavity.half_m, (0.072, 0.047), atol=0.002)
    assert shape.mass_kg == pytest.approx(600e-9 * trimesh.load(path).volume)


def test_memory_follows_a_smooth_meshs_size(tmp_path):
    ball = saved(trimesh.creation.icosphere(6, 0.02), tmp_path / "ball.stl")
    tracemalloc.start()
    shape = measure(ball)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 81_920 and len(shape.colliders) == 1


def test_what_has_no_grasp_is_refused_before_it_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(decompose, "decompose", None)
    ring = saved(trimesh.creation.annulus(0.005, 0.1, 0.1), tmp_path / "ring.stl")
    with pytest.raises(ValueError, match=r"the ring .* has no grasp"):
        scene_of("Lift-v1", objects={"item": ring})


@pytest.mark.parametrize("files", [1, 2])
def test_a_users_own_pieces_are_taken_as_they_are(tmp_path, monkeypatch, files):
    monkeypatch.setattr(decompose, "decompose", None)
    bricks = two_bricks()
    paths = [tmp_path / f"piece{index}.obj" for index in range(files)]
    for part, path in zip(bricks if files == 2 else [trimesh.Scene(bricks)], paths, strict=True):
        part.export(path)
    whole = trimesh.util.concatenate(bricks)
    shape = measure(saved(whole, tmp_path / "whole.stl", pieces=paths))
    assert [600 * each.volume_m3 for each in shape.colliders] == pytest.approx([BRICK_KG] * 2)
    with pytest.raises(ValueError, match="in its own frame and units"):
        measure(saved(whole.apply_scale(2), tmp_path / "large.stl", pieces=paths))


def test_an_mjcf_gives_its_looks_its_colliders_and_its_mass(tmp_path):
    Image.new("RGB", (8, 8), (0, 200, 0)).save(tmp_path / "wood.png")
    textured_obj(tmp_path, "wood.png")
    text = """<mujoco><asset><mesh file="brick.obj"/><texture type="2d" file="wood.png"/>
        <material name="wood" texture="wood"/></asset>
        <worldbody><geom type="plane" size="1 1 1"/><body pos="1 2 3"><freejoint/>
        <inertial pos="0 0 0" mass="0.07" diaginertia="1 1 1"/>
        <geom type="mesh" mesh="brick" material="wood" contype="0" conaffinity="0"/>
        <geom type="box" size="0.01 0.015 0.01" pos="-0.01 0 0"/>
        <geom type="cylinder" size="0.01 0.01" pos="0.01 0 0"/></body></worldbody></mujoco>"""
    (path := tmp_path / "brick.xml").write_text(text)
    shape = measure(objects.Mesh(path))
    np.testing.assert_allclose(shape.size_m, SIDES, atol=1e-6)
    volumes = [each.volume_m3 for each in shape.colliders]
    assert volumes == pytest.approx([1.2e-5, np.pi * 2e-6], rel=0.01)
    assert shape.mass_kg == 0.07 and (shape.surfaces[0].image == (0, 200, 0)).all()
    assert measure(objects.Mesh(path, scale=2)).mass_kg == 0.07
    path.write_text(text.replace('mass="0.07"', 'mass="70"'))
    with pytest.raises(ValueError, match="states a mass of 70 kg"):
        measure(objects.Mesh(path))
    path.write_text(text.replace("<freejoint/>", "<joint/>"))
    with pytest.raises(ValueError, match="one rigid object"):
        measure(objects.Mesh(path))
