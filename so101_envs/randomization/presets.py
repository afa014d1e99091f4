"""The three presets."""

from so101_envs.randomization import looks, optics, physical
from so101_envs.randomization.component import Component

# Only the task's objects are ever strongly red or blue.
_VISUAL: tuple[Component, ...] = (
    looks.FixedHue(saturation_shift=(-0.1, 0.1)),
    looks.Color(exclude=looks.OBJECTS, saturation=(0.0, 0.55), value=(0.25, 1.0)),
    looks.Texture(exclude=looks.OBJECTS),
    looks.Gloss(exclude=looks.OBJECTS),
    looks.Metallic(),
    looks.Emission(exclude=looks.OBJECTS),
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
    physical.ObjectMass(),
    physical.ObjectSize(scale=(0.909090909091, 1.090909090909)),  # 40 to 48 mm for a cube of 44
    physical.ObjectFriction(scale=(0.666666666667, 1.25)),
    physical.Payload(),
    physical.ServoGain(),
    physical.Damping(),
    physical.JointFriction(),
    physical.CalibrationOffset(),
    physical.Encoder(),
    physical.ActionDelay(),
    physical.ServoParameters(),
)
PRESETS = {
    "visual": _VISUAL,
    "physics": _PHYSICS,
    "sim2real": (*_VISUAL, *_PHYSICS, optics.CameraDelay()),
}
