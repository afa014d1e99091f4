"""Domain randomization: components, and the list of them that `randomization=` takes.

docs/randomization.md shows how to use them. A range is `(low, high)`, from which each world samples
uniformly, or one number. An unknown keyword or an impossible range raises ValueError. Hues are in
turns of the colour wheel: 0 is red, 1/3 green and 2/3 blue.

Several components share these arguments. In a name, `*` and `?` are wildcards.

- `every` is "episode" or "frame", and says how often the values are sampled again.
- `names` and `exclude` choose surfaces, by the names of geoms, bodies or materials. "@objects"
  stands for all of the task's objects.
- `per` says which geoms share a sample: those of one "material" or one "body", or each "geom"
  alone.
- `cameras`, `objects` and `joints` choose those by name. Each gets a sample of its own.
"""

from so101_envs.randomization.collection import Randomization
from so101_envs.randomization.looks import (
    Background,
    Color,
    Distractors,
    Emission,
    FixedHue,
    Gloss,
    Hide,
    LightCone,
    LightHue,
    LightIntensity,
    LightRig,
    Metallic,
    Texture,
)
from so101_envs.randomization.optics import (
    AmbientOcclusion,
    Bloom,
    Blur,
    CameraDelay,
    CameraJitter,
    CameraOrbit,
    ColorGrading,
    DepthDropout,
    DepthNoise,
    Exposure,
    FieldOfView,
    Grain,
    GreenScreen,
    LookAt,
)
from so101_envs.randomization.physical import (
    ActionDelay,
    CalibrationOffset,
    Damping,
    Encoder,
    JointFriction,
    ObjectFriction,
    ObjectMass,
    ObjectSize,
    Payload,
    ServoGain,
    ServoParameters,
)

__all__ = [
    "ActionDelay",
    "AmbientOcclusion",
    "Background",
    "Bloom",
    "Blur",
    "CalibrationOffset",
    "CameraDelay",
    "CameraJitter",
    "CameraOrbit",
    "Color",
    "ColorGrading",
    "Damping",
    "DepthDropout",
    "DepthNoise",
    "Distractors",
    "Emission",
    "Encoder",
    "Exposure",
    "FieldOfView",
    "FixedHue",
    "Gloss",
    "Grain",
    "GreenScreen",
    "Hide",
    "JointFriction",
    "LightCone",
    "LightHue",
    "LightIntensity",
    "LightRig",
    "LookAt",
    "Metallic",
    "ObjectFriction",
    "ObjectMass",
    "ObjectSize",
    "Payload",
    "Randomization",
    "ServoGain",
    "ServoParameters",
    "Texture",
]
