"""A small scene for each thing in an MJCF that changes MuJoCo's image.

Run as a program, it draws them all with MuJoCo's OpenGL into the file that its argument names.
"""

import io
import sys

import mujoco
import numpy as np
from PIL import Image, PngImagePlugin

SIZE = (72, 96)
VIEW = 'pos="0 -1 .8" xyaxes="1 0 0 0 .8 1"'
FLOOR = '<geom type="plane" size=".6 .5 .01" rgba=".6 .6 .5 1"/>'
BALL = '<geom size=".15" pos="0 0 .15" rgba=".9 .3 .2 1"/>'
PROPS = FLOOR + BALL + '<geom type="box" size=".1 .1 .1" pos=".3 -.1 .1" euler="0 0 30"/>'
WEDGE = 'vertex="-.3 -.1 0  .3 -.1 0  -.3 .2 0  .3 .2 0  -.3 -.1 .3  -.3 .2 .3"'
TENT = """inertia="shell" vertex="-.3 0 0  .3 0 0  .3 0 .4  -.3 0 .4  0 .1 .2"
    face="0 1 2  0 2 3  1 0 4  2 1 4  3 2 4  0 3 4" """
MESHES = {
    "wedge": WEDGE,
    "mirrored": f'{WEDGE} scale="-1 1 1"',
    "mapped": f'{TENT} texcoord="0 1  1 1  1 0  0 0  .5 .5"',
    "bent": f'{TENT} normal="-.4 -1 -.5  .4 -1 -.5  .4 -1 -.5  -.4 -1 -.5  0 1 0"',
    "ring": 'builtin="supertorus" params="24 .35 1 1" scale=".25 .25 .25"',
    "gem": 'builtin="sphere" params="0" scale=".3 .3 .3"',
}
SHAPE_ASSETS = {name: f'<mesh name="{name}" {text}/>' for name, text in MESHES.items()}
SHAPE_ASSETS["hills"] = """<hfield name="hills" nrow="4" ncol="5" size=".5 .4 .15 .1"
    elevation="0 1 2 1 0  1 3 4 2 0  0 2 3 3 1  2 0 1 1 0"/>"""
SHAPES = {
    "plane": 'type="plane" size=".6 .4 .1"',
    "endless plane": 'type="plane" size="0 0 .1"',
    "box": 'type="box" size=".3 .15 .2" euler="0 0 30"',
    "sphere": 'size=".3"',
    "ellipsoid": 'type="ellipsoid" size=".4 .2 .3"',
    "cylinder": 'type="cylinder" size=".2 .3" euler="20 30 0"',
    "capsule": 'type="capsule" size=".15 .25" euler="20 60 0"',
    "mesh": 'type="mesh" mesh="wedge"',
    "mapped mesh": 'type="mesh" mesh="mapped"',
    "height field": 'type="hfield" hfield="hills"',
}
PLAIN_SHAPES = {name: shape for name, shape in SHAPES.items() if name != "mapped mesh"}
FLAT_LIGHT = '<headlight ambient="1 1 1" diffuse="0 0 0" specular="0 0 0"/>'
BRIGHT = '<headlight ambient=".2 .2 .2" diffuse=".8 .8 .8" specular=".2 .2 .2"/>'
DARK = '<headlight ambient=".1 .1 .1" diffuse="0 0 0" specular="0 0 0"/>'
SKY = '<texture type="skybox" builtin="gradient" rgb1=".2 .5 1" rgb2=".9 .6 .2" width="64" {}/>'


def scene(world, assets="", visual=BRIGHT, camera=VIEW, more=""):
    """Every scene has a textured speck, so that they all share a kernel."""
    used = [text for name, text in SHAPE_ASSETS.items() if f'"{name}"' in world]
    return f"""<mujoco><statistic extent="1.5" center="0 0 0"/>
        <visual><quality offsamples="0" numquads="16" shadowsize="512"/>{visual}
            <global offwidth="{SIZE[1]}" offheight="{SIZE[0]}"/></visual>
        <asset>{"".join(used)}{assets}<material name="speck" texture="speck"/>
            <texture name="speck" type="2d" builtin="flat" width="1" height="1"/></asset>
        <worldbody><camera name="c" {camera}/>{world}
            <geom size="1e-4" pos="0 0 -3" material="speck"/></worldbody>{more}</mujoco>"""


def textured(shape, texture='type="2d" file="a.png"', material=""):
    assets = f'<texture name="t" {texture}/><material name="m" texture="t" {material}/>'
    return scene(f'<geom {SHAPES[shape]} material="m"/>', assets, FLAT_LIGHT)


def made_of(material, geom=""):
    return scene(f'<geom size=".3" material="m" {geom}/>', f'<material name="m" {material}/>')


def layered(role):
    assets = f"""<texture name="t" type="2d" file="a.png" nchannel="{3 + (role == "rgba")}"/>
        <material name="m"><layer texture="t" role="{role}"/></material>"""
    return scene(f'<geom {SHAPES["plane"]} material="m"/>', assets, FLAT_LIGHT)


def lit(*lights):
    return scene(PROPS + "".join(f"<light {light}/>" for light in lights), visual=DARK)


def twice(first, second=None):
    return scene(f'<geom {first} rgba="1 0 0 1"/><geom {second or first} rgba="0 0 1 1"/>')


CUBE, GLASS = 'type="cube" file="a.png"', 'type="box" size=".2 .02 .2" rgba='
SLAB, SPOT = 'type="box" size=".4 .1 .1" pos="0 0 -.1" euler="0 0 20"', 'pos="0 0 1" dir=".1 0 -1"'
MATCHED = {
    **{name: scene(f"<geom {shape}/>") for name, shape in PLAIN_SHAPES.items()},
    **{f"flat texture on {name}": textured(name) for name in SHAPES},
    **{
        f"uniform texture on {name}": textured(name, material='texuniform="true" texrepeat="3 2"')
        for name in SHAPES
    },
    **{f"cube texture on {name}": textured(name, CUBE) for name in SHAPES},
    **{f"uniform cube on {name}": textured(name, CUBE, 'texuniform="true"') for name in SHAPES},
    **{f"coincident {name}": twice(shape) for name, shape in PLAIN_SHAPES.items()},
    "coincident large mesh": twice('type="mesh" mesh="ring"'),
    "translucent": scene(f'{PROPS}<geom {GLASS}"0 0 1 .3" pos="0 -.3 .2"/>'),
    "translucent layers": scene(
        f'{PROPS}<geom {GLASS}"0 0 1 .5" pos="0 -.4 .25"/><geom {GLASS}"0 1 0 .4" pos=".1 -.3 .2"/>'
    ),
    "translucent and flush": scene(f'<geom {SLAB} rgba="0 1 0 .3"/>{PROPS}'),
    "translucent material": made_of('rgba="1 .5 0 .4"'),
    "translucent shadow": lit(
        f'{SPOT} cutoff="80"/><geom {GLASS}"0 0 1 .3" pos="-.3 0 .3" euler="80 0 0"'
    ),
    "invisible": scene(f'{PROPS}<geom size=".3" rgba="1 1 1 0"/><geom size=".3" group="3"/>'),
    "mirrored mesh": scene('<geom type="mesh" mesh="mirrored"/>'),
    "large mesh": scene('<geom type="mesh" mesh="ring"/>'),
    "faceted mesh": scene('<geom type="mesh" mesh="gem"/>'),
    "fitted primitive": scene('<geom type="capsule" mesh="wedge"/>'),
    "texrepeat": textured("sphere", material='texrepeat="2 3"'),
    "texrepeat on mapped mesh": textured("mapped mesh", material='texrepeat="2 3"'),
    "tinted texture": textured("plane", material='rgba="1 .5 .2 1"'),
    "sRGB file": textured("plane", 'type="2d" file="srgb.png"'),
    "sRGB attribute": textured("box", 'type="2d" file="a.png" colorspace="sRGB"'),
    "sRGB cube": textured("box", f'{CUBE} colorspace="sRGB"'),
    "linear attribute": textured("plane", 'type="2d" file="srgb.png" colorspace="linear"'),
    "flipped texture": textured("plane", 'type="2d" file="a.png" hflip="true" vflip="true"'),
    "texture with alpha": textured("plane", 'type="2d" file="a.png" nchannel="4"'),
    "cube from a grid": textured(
        "box", 'type="cube" file="grid.png" gridsize="2 3" gridlayout="RLUDFB"'
    ),
    "marked texture": textured("box", 'type="cube" builtin="gradient" mark="edge" width="256"'),
    "rgb layer": layered("rgb"),
    "normal layer": layered("normal"),
    "emission": made_of('rgba=".3 .5 .2 1" emission=".8"'),
    "specular": made_of('rgba=".3 .5 .2 1" specular="1" shininess=".1"'),
    "no shininess": made_of('rgba=".3 .5 .2 1" specular=".5" shininess="0"'),
    "metallic": made_of('metallic="1" roughness=".2"'),
    "geom's colour over material's": made_of('rgba="1 0 0 1"', 'rgba="0 1 0 1"'),
    "skybox": scene(BALL, SKY.format("")),
    "sRGB skybox": scene(BALL, SKY.format('colorspace="sRGB"')),
    "skybox from a grid": scene(
        BALL, '<texture type="skybox" file="grid.png" gridsize="2 3" gridlayout="RLUDFB"/>'
    ),
    "headlight": scene(PROPS, visual='<headlight ambient=".3 0 0" diffuse="0 .8 .4"/>'),
    "no light": scene(PROPS, visual='<headlight active="0"/>'),
    "directional light": lit('type="directional" pos="-1 0 2" dir=".5 .3 -1"'),
    "spot light": lit(f'{SPOT} cutoff="60" exponent="20"'),
    "narrow spot light": lit(
        f'{SPOT} cutoff="20" exponent="0" ambient=".2 0 0" castshadow="false"'
    ),
    "attenuation": lit(f'{SPOT} attenuation=".2 .5 1"'),
    "inactive light": lit(SPOT, 'pos="0 -1 1" dir="0 1 -1" active="false"'),
    "physical light": lit(f'{SPOT} intensity="50" range=".5" bulbradius=".3"'),
    "fovy": scene(PROPS, camera=f'{VIEW} fovy="100"'),
    "intrinsics": scene(
        PROPS,
        camera=f'{VIEW} resolution="90 90" sensorsize="1 1" focal=".9 1.1" principal=".1 -.08"',
    ),
    "orthographic": scene(PROPS, camera=f'{VIEW} projection="orthographic" fovy=".8"'),
    "camera inside a geom": scene(f'{PROPS}<geom size="2"/><geom type="box" size="2 2 2"/>'),
    "fog": scene(PROPS, visual='<map fogstart=".1" fogend="1"/><rgba fog="1 1 1 1"/>'),
}
# OpenGL's own rounding speckles these, so they are held to the rule: the later geom shows.
FLUSH = {
    "box flush with plane": twice(SHAPES["plane"], SLAB),
    "plane flush with box": twice(SLAB, SHAPES["plane"]),
    "boxes flush": twice(SLAB, 'type="box" size=".1 .3 .05" pos="0 0 -.05"'),
    "disc flush with box": twice(SLAB, 'type="cylinder" size=".2 .01" pos="0 0 -.01"'),
    "mesh flush with box": twice('type="box" size=".2 .1 .2"', SHAPES["mesh"]),
}
SITES = '<site name="a" pos="-.3 -.3 .2" size="{0}"/><site name="b" pos=".3 -.3 .3" size="{0}"/>'
TENDON = '<tendon><spatial width=".04"><site site="a"/><site site="b"/></spatial></tendon>'
# docs/renderer.md lists these.
LEFT_OUT = {
    "grey texture": textured("plane", 'type="2d" file="a.png" nchannel="1"'),
    "mesh normals": scene('<geom type="mesh" mesh="bent" rgba="1 1 1 1"/>'),
    "ambient light in shadow": lit(f'{SPOT} ambient=".6 0 0"'),
    "shadowclip": scene(
        f'{PROPS}<light type="directional" pos="0 0 2" dir="-1 -.5 -1"/>',
        visual=f'{DARK}<map shadowclip=".01"/>',
    ),
    "rgba layer": layered("rgba"),
    **{
        name: MATCHED.pop(name)
        for name in (
            "cube texture on mapped mesh",
            "uniform cube on mapped mesh",
            "uniform cube on endless plane",
        )
    },
    "reflectance": scene(
        f'<geom {SHAPES["plane"]} material="m"/>{BALL}',
        '<material name="m" rgba=".2 .2 .2 1" reflectance="1"/>',
    ),
    "haze": scene(
        f"<geom {SHAPES['endless plane']}/>",
        SKY.format(""),
        '<map haze=".9"/>',
        'pos="0 0 1" xyaxes="1 0 0 0 0 1"',
    ),
    "site": scene(PROPS + SITES.format(0.12)),
    "tendon": scene(PROPS + SITES.format(0.001), more=TENDON),
    "near plane": scene(PROPS, visual='<map znear=".8"/>'),
    "far plane": scene(PROPS, visual='<map zfar=".9"/>'),
    "plane from below": scene(
        '<geom type="plane" size="1 1 .1" euler="180 0 0"/>', visual=FLAT_LIGHT
    ),
    "point light": lit('type="point" pos="0 0 1" castshadow="false"'),
    "ninth light": lit(*[f'{SPOT} diffuse="0 0 0" castshadow="false"'] * 8, SPOT),
    "distortion": scene(PROPS, camera=f'{VIEW} distortion="1"'),
}


def _files():
    """Return smooth pictures with no symmetry, so that any flip or shift shows."""
    y, x = np.mgrid[:32, :32] * 8
    picture = np.uint8(np.stack([x, y, 255 - (x + y) // 2, np.full_like(x, 128)], axis=-1))
    faces = [np.roll(picture[..., :3], face, -1) // (1 + face // 3) for face in range(6)]
    grid = np.vstack([np.hstack(faces[:3]), np.hstack(faces[3:])])
    tag, files = PngImagePlugin.PngInfo(), {}
    tag.add(b"sRGB", b"\0")
    for name, pixels, info in (("a", picture, None), ("srgb", picture, tag), ("grid", grid, None)):
        Image.fromarray(pixels).save(saved := io.BytesIO(), "png", pnginfo=info)
        files[f"{name}.png"] = saved.getvalue()
    return files


def model_of(name):
    return mujoco.MjModel.from_xml_string((MATCHED | LEFT_OUT | FLUSH)[name], _files())


def opengl_image(model):
    """Draw as `mujoco.Renderer` does, but in the current context, which keeps its shaders."""
    data, view, camera = mujoco.MjData(model), mujoco.MjvScene(model, 100), mujoco.MjvCamera()
    mujoco.mj_forward(model, data)
    camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
    everything = mujoco.mjtCatBit.mjCAT_ALL
    mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, camera, everything, view)
    context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
    mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
    image, whole = np.empty((*SIZE, 3), np.uint8), mujoco.MjrRect(0, 0, *SIZE[::-1])
    mujoco.mjr_render(whole, view, context)
    mujoco.mjr_readPixels(image, None, whole, context)
    context.free()
    return image[::-1]


if __name__ == "__main__":
    (window := mujoco.GLContext(*SIZE[::-1])).make_current()
    np.savez(sys.argv[1], **{name: opengl_image(model_of(name)) for name in MATCHED | LEFT_OUT})
    window.free()
