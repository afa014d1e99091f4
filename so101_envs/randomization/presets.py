"""The three presets."""

from so101_envs.objects import Box
from so101_envs.randomization import looks, optics, physical
from so101_envs.randomization.component import Component

# The presets were written for these two cubes. In `exclude`, the pair of names stands for the
# objects of whatever task it is, and the physical ranges scale from this cube to those objects.
CUBES = ("red_cube", "blue_cube")
CUBE = Box(0.044, mass_kg=0.08, friction=1.2)

# Only the task's objects are ever strongly red or blue.
_VISUAL: tuple[Component, ...] = (
    looks.FixedHue(saturation_shift=(-0.1, 0.1)),
    looks.Color(exclude=CUBES, saturation=(0.0, 0.55), value=(0.25, 1.0)),
    looks.Texture(exclude=CUBES),
    looks.Gloss(exclude=CUBES),
    looks.Metallic(),
    looks.Emission(exclude=CUBES),
    looks.Background(),
    looks.LightRig(),
    looks.LightIntensity(),
    looks.LightCone(),
    looks.LightHue(saturation=(0.0, 0.25)),
    looks.Distractors(),
    optics.CameraOrbit(),
    optics.CameraJitter(shift_m=(-0.004, 0.004), turn_deg=(-1.5, 1.5)),
    optics.FieldOfView(change_deg=(-2.0, 2.0)),
    optics.AmbientOcclusion(),
    optics.Blur(),
    optics.Bloom(strength=(0.0, 0.3)),
    optics.Exposure(stops=(-0.5, 0.3)),
    optics.ColorGrading(),
    optics.Grain(),
    optics.DepthNoise(),
    optics.DepthDropout(),
)
_PHYSICS: tuple[Component, ...] = (
    physical.CubeMass(),
    physical.CubeSize(),
    physical.CubeFriction(),
    physical.Payload(),
    physical.ServoGain(),
    physical.Damping(),
    physical.JointFriction(),
    physical.CalibrationOffset(),
    physical.Encoder(),
    physical.ActionDelay(),
    physical.ServoParameters(),
)
PRESETS = {"visual": _VISUAL, "physics": _PHYSICS, "sim2real": _VISUAL + _PHYSICS}
