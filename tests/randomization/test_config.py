import dataclasses
import inspect
import pickle

import pytest

from helpers import DATA, make
from so101_envs import randomization as dr
from so101_envs.randomization import Randomization
from so101_envs.randomization.component import KINDS, kind_of

SAMPLE = DATA / "randomization-v1.toml"


def test_the_version_1_sample_opens_whole():
    assert Randomization.load(SAMPLE) == Randomization.preset("physics") + Randomization(
        [
            dr.Color(names=["table"], hue=(0.05, 0.15), value=1.0),
            dr.Texture(names="printed", folder=DATA / "pictures", probability=1.0),
            dr.CameraJitter(cameras="front", every="frame", turn_deg=(-2.0, 2.0)),
            dr.LightRig(count=3, target=(0.2, 0.0, 0.0)),
            dr.Distractors(count=(1, 4)),
        ]
    )


def test_every_component_survives_toml_and_pickle(tmp_path):
    assert set(dr.__all__) == {cls.__name__ for cls in KINDS.values()} | {"Randomization"}
    needs = {dr.GreenScreen: {"folder": "desk.png"}}
    whole = Randomization(cls(**needs.get(cls, {})) for cls in KINDS.values())
    whole += Randomization.preset("sim2real")
    whole.save(tmp_path / "all.toml")
    assert Randomization.load(tmp_path / "all.toml") == whole == pickle.loads(pickle.dumps(whole))


def test_a_folder_moves_with_its_file(tmp_path):
    Randomization([dr.Background(folder=tmp_path / "a" / "rooms")]).save(tmp_path / "a" / "r.toml")
    (tmp_path / "a").rename(tmp_path / "b")
    (loaded,) = Randomization.load(tmp_path / "b" / "r.toml").components
    assert loaded.folder == str(tmp_path / "b" / "rooms")


def test_toml_as_people_save_it(tmp_path):
    plain = 'version = 1\n[[component]]\ntype = "distractors"\ncount = [1, 4]\nvalue = [0.0, 1.0]\n'
    saved = plain.replace("[1, 4]", "[1.0, 4.0]").replace("[0.0, 1.0]", "[0, 1]")
    (tmp_path / "r.toml").write_bytes(saved.replace("\n", "\r\n").encode("utf-8-sig"))
    (loaded,) = Randomization.load(tmp_path / "r.toml").components
    assert repr(loaded) == repr(dr.Distractors(count=(1, 4), value=(0.0, 1.0)))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('type = "cube_mas"', "component 1: unknown type 'cube_mas' .did you mean 'object_mass'"),
        ('type = "cube_mass"\nmass = 1', "'mass' .did you mean 'mass_kg'"),
        (
            'type = "cube_mass"\nmass_kg = [-1, 0.1]',
            r"mass_kg.*nearest valid one is \[0.005, 0.1\]",
        ),
        (
            'type = "gloss"\namount = [0.9, 0.1]',
            r"lower first; the nearest valid one is \[0.1, 0.9\]",
        ),
        ('type = "action_delay"\nsteps = [0, 1.7]', r"whole.*nearest valid one is \[0, 2\]"),
        ('type = "action_delay"\nsteps = inf', "nearest valid one is 5"),
        ('type = "gloss"\namount = nan', "amount must be"),
        ('type = "gloss"\namount = "0.5"', "amount must be"),
        ('type = "hide"\nprobability = 50', "nearest valid one is 1"),
        ('type = "cube_size"\nevery = "frame"', "choose from episode"),
        ('type = "color"\nevery = "frames"', "did you mean 'frame'"),
        ('type = "color"\nnames = []', "names is empty"),
        ("hue = 1", "no type"),
        ("type = ", "not valid TOML.*line 3"),
    ],
)
def test_a_wrong_component_is_named(tmp_path, body, words):
    (tmp_path / "r.toml").write_text(f"version = 1\n[[component]]\n{body}\n")
    with pytest.raises(ValueError, match=words):
        Randomization.load(tmp_path / "r.toml")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "no version"),
        (b"version = 3", "upgrade"),
        (b"version = 1\ncomponents = []", "did you mean 'component'"),
        (b'version = 1\n[component]\ntype = "color"', r"\[\[component\]\]"),
        ("version = 1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, content, words):
    (tmp_path / "r.toml").write_bytes(content)
    with pytest.raises(ValueError, match=f"r.toml: .*{words}"):
        Randomization.load(tmp_path / "r.toml")


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("visuals", "did you mean 'visual'"),
        ("absent.toml", "absent.toml: No such file"),
        (True, "must be None, a preset"),
        ([dr.Color], "not one of"),
        (dr.Color(names="tabel"), "color.names: 'tabel' .did you mean 'table'"),
        (dr.Color(exclude="gripr*"), "color.exclude"),
        (dr.Blur(cameras="writs"), "did you mean 'wrist'"),
        (dr.LookAt(body="red"), "look_at.body"),
        (dr.Damping(joints="elbow_flx"), "did you mean 'elbow_flex'"),
        (dr.Texture(folder="absent"), "no folder of pictures"),
        (dr.LightCone(), "add a LightRig"),
    ],
)
def test_the_keyword_is_checked(value, words):
    with pytest.raises(ValueError, match=words):
        make(cameras="front", randomization=value)


def test_the_docs_list_every_component_and_field():
    page = (DATA.parents[1] / "docs" / "randomization.md").read_text()
    for cls in KINDS.values():
        (row,) = [line for line in page.splitlines() if line.startswith(f"| `{cls.__name__}` ")]
        inherited = {field.name for field in dataclasses.fields(cls.__base__)}
        for name in set(inspect.signature(cls).parameters) - inherited:
            assert f"`{name}`" in row, (kind_of(cls), name)


def test_a_stored_preset_means_what_it_did(tmp_path):
    stored = Randomization.load(DATA / "randomization-v1-sim2real.toml")
    assert stored == Randomization.preset("sim2real").without(dr.CameraDelay)
    (path := tmp_path / "r.toml").write_text('version = 1\npreset = "sim2real"')
    assert Randomization.load(path) == stored


def test_a_stored_range_for_cubes_is_still_for_cubes_alone(tmp_path):
    path = tmp_path / "r.toml"
    path.write_text('version = 1\n[[component]]\ntype = "cube_mass"\nmass_kg = 0.2\n')
    masses = make(1, "PickAndPlace-v1", randomization=path).drawn()["object_mass_kg"]
    assert masses.tolist() == [[0.2, 0.1]]


def test_the_version_2_sample_opens_whole():
    assert Randomization.load(DATA / "randomization-v2.toml").components == (
        dr.ObjectMass(mass_kg=(0.04, 0.12), kinds="cube"),
        dr.ActionDelay(steps=(0, 2)),
        dr.Color(exclude="@objects"),
    )


def test_a_value_means_one_thing():
    def drawn(component, **keywords):
        return make(200, "Lift-v1", randomization=component, **keywords).drawn()

    masses = drawn(dr.ObjectMass(mass_kg=(0.04, 0.12)))["object_mass_kg"]
    assert 0.04 <= masses.min() < 0.045 and 0.115 < masses.max() <= 0.12
    assert drawn(dr.ActionDelay(steps=(0, 2)), control_hz=30)["delay_steps"].max() == 2
    assert drawn(dr.ActionDelay(delay_s=(0, 0.04)), control_hz=30)["delay_steps"].max() == 1
    with pytest.raises(ValueError, match="red_cube"):
        drawn(dr.Color(exclude=("red_cube", "blue_cube")), cameras="front", resolution=4)
