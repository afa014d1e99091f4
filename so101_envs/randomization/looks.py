"""Components for what is in view: surfaces, backgrounds, lights and clutter.

Hues are in turns of the colour wheel: 0 is red, 1/3 green and 2/3 blue.
"""

from dataclasses import dataclass

from so101_envs.randomization.component import (
    Component,
    Names,
    Range,
    chance,
    choice,
    component,
    directory,
    number,
    patterns,
    point,
    span,
)

OBJECTS = "@objects"  # among names, it stands for all of the task's objects


@dataclass(frozen=True, kw_only=True)
class OnGeoms(Component):
    """A component that acts on chosen geoms.

    Attributes:
        names: Names of geoms, bodies or materials. `*` and `?` are wildcards.
        exclude: Likewise, those to leave alone.
        per: Geoms with the same "material" or "body" share a sample; or each "geom" has its own.
    """

    names: Names = patterns("*")
    exclude: Names = patterns(())
    per: str = choice("material", "body", "geom")


@component
class Color(OnGeoms):
    """Replaces a surface's colour with one of this `hue`, `saturation` and `value`."""

    hue: Range = span((0.0, 1.0), -1.0, 1.0)
    saturation: Range = span((0.0, 1.0), 0.0, 1.0)
    value: Range = span((0.1, 1.0), 0.0, 1.0)


@component
class FixedHue(OnGeoms):
    """Keeps a surface near its own colour, adding a shift to its hue, saturation and value."""

    hue_shift: Range = span((-0.02, 0.02), -0.5, 0.5)
    saturation_shift: Range = span((-0.15, 0.15), -1.0, 1.0)
    value_shift: Range = span((-0.15, 0.15), -1.0, 1.0)


@component
class Gloss(OnGeoms):
    """Sets a surface's gloss: an `amount` of 0 is matt, and 1 has small bright highlights."""

    amount: Range = span((0.0, 1.0), 0.0, 1.0)


@component
class Metallic(OnGeoms):
    """Makes a surface metallic by `amount`.

    At 1 it tints its highlights, and mirrors a bright ceiling over a dark floor.
    """

    amount: Range = span((0.05, 0.25), 0.0, 1.0)


@component
class Emission(OnGeoms):
    """Makes a surface glow.

    Args:
        probability: The chance that it does.
        strength: The share of its colour that it then shows with no light.
    """

    probability: float = chance(0.15)
    strength: Range = span((0.05, 0.25), 0.0, 1.0)


@component
class Texture(OnGeoms):
    """Multiplies a surface's colour by a picture.

    Args:
        probability: The chance that a surface gets one.
        folder: A folder of your own pictures, or one picture, in place of generated patterns.
        repeat: How many times it repeats across the shape.
        offset: How far it is shifted each way, in repeats. With `repeat=1` and `offset=0` it is
            laid once, with no seam: +x is to its right and +y to its top.
    """

    probability: float = chance(0.7)
    folder: str | None = directory()
    repeat: Range = span((1.0, 6.0), 0.01, 100.0)
    offset: Range = span((0.0, 1.0), -1.0, 1.0)


@component
class Hide(OnGeoms):
    """Leaves geoms out of the images, with this `probability`. They still collide."""

    per: str = choice("body", "material", "geom")
    probability: float = chance(0.5)


@component
class Background(Component):
    """Replaces the background.

    Args:
        probability: The chance that a world gets another background.
        folder: A folder of your own pictures, or one picture, in place of generated skies. A
            picture fills each camera's frame.
    """

    probability: float = chance(0.9)
    folder: str | None = directory()


@component
class LightRig(Component):
    """Puts spot lights all round the scene, in place of the model's own. The headlight stays.

    Args:
        count: The number of lights, up to 16.
        target: The point (x, y, z) that they aim at, in metres. The default is the scene's middle.
        distance_m: Each light's horizontal distance from the target.
        height_m: Its height above the target.
    """

    count: int = number(6, 1, 16, whole=True)
    target: tuple[float, float, float] | None = point()
    distance_m: Range = span((1.0, 1.5), 0.01, 1000.0)
    height_m: Range = span((0.5, 1.5), -1000.0, 1000.0)


@component
class LightIntensity(Component):
    """Sets how bright the lights are.

    Args:
        total: The brightness of all the lights together.
        weight: Each light's share of that total is in proportion to its weight.
        ambient: The brightness of the ambient light.
    """

    total: Range = span((0.6, 1.4), 0.0, 10.0)
    weight: Range = span((1.0, 3.0), 0.001, 1000.0)
    ambient: Range = span((0.2, 0.45), 0.0, 1.0)


@component
class LightCone(Component):
    """Sets the half angle of each spot light to `cutoff_deg`."""

    cutoff_deg: Range = span((27.0, 33.0), 1.0, 90.0)


@component
class LightHue(Component):
    """Tints each light with this `hue` and `saturation`."""

    hue: Range = span((0.0, 1.0), -1.0, 1.0)
    saturation: Range = span((0.0, 0.3), 0.0, 1.0)


@component
class Distractors(Component):
    """Adds balls, boxes, cylinders and capsules that are seen, and that nothing collides with.

    Args:
        count: How many a world has.
        x_m: Where each stands along the world's x axis.
        y_m: Where it stands along y.
        z_m: The height of its base.
        size_m: Its width, depth and height, each sampled by itself.
        hue: With None it runs from orange to green, or elsewhere if the objects have those
            hues. It then also keeps `saturation` and `value` from any object's colour.
        saturation: Of its colour.
        value: Of its colour.
    """

    count: Range = span((0, 6), 0, 64, whole=True)
    x_m: Range = span((-0.15, 0.45), -1000.0, 1000.0)
    y_m: Range = span((-0.35, 0.35), -1000.0, 1000.0)
    z_m: Range = span(0.0, -1000.0, 1000.0)
    size_m: Range = span((0.012, 0.04), 0.001, 100.0)
    hue: Range = span(None, -1.0, 1.0)
    saturation: Range = span((0.0, 1.0), 0.0, 1.0)
    value: Range = span((0.1, 1.0), 0.0, 1.0)
