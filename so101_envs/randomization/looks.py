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


@dataclass(frozen=True, kw_only=True)
class OnGeoms(Component):
    """A component that acts on chosen geoms.

    Attributes:
        names: Names of geoms, bodies or materials. `*` and `?` are wildcards.
        exclude: Likewise, those to leave alone.
        per: Geoms with the same "material" or "body" share a draw; or each "geom" has its own.
    """

    names: Names = patterns("*")
    exclude: Names = patterns(())
    per: str = choice("material", "body", "geom")


@component
class Color(OnGeoms):
    """A free colour, in place of the surface's own."""

    hue: Range = span((0.0, 1.0), -1.0, 1.0)
    saturation: Range = span((0.0, 1.0), 0.0, 1.0)
    value: Range = span((0.1, 1.0), 0.0, 1.0)


@component
class FixedHue(OnGeoms):
    """A colour near the surface's own: these are added to its hue, saturation and value."""

    hue_shift: Range = span((-0.02, 0.02), -0.5, 0.5)
    saturation_shift: Range = span((-0.15, 0.15), -1.0, 1.0)
    value_shift: Range = span((-0.15, 0.15), -1.0, 1.0)


@component
class Gloss(OnGeoms):
    """From 0, matt, to 1, with small bright highlights."""

    amount: Range = span((0.0, 1.0), 0.0, 1.0)


@component
class Metallic(OnGeoms):
    """At 1 the surface tints its highlights, and mirrors a bright ceiling over a dark floor."""

    amount: Range = span((0.05, 0.25), 0.0, 1.0)


@component
class Emission(OnGeoms):
    """With some probability, the surface shows this much of its colour with no light."""

    probability: float = chance(0.15)
    strength: Range = span((0.05, 0.25), 0.0, 1.0)


@component
class Texture(OnGeoms):
    """With some probability, a picture that multiplies the surface's colour.

    Attributes:
        folder: Your own pictures, or one, in place of generated patterns.
        repeat: How often it repeats across the shape.
        offset: How far it is shifted each way, in repeats. With `repeat=1` and `offset=0` it is
            laid once, with no seam: +x is to its right and +y to its top.
    """

    probability: float = chance(0.7)
    folder: str | None = directory()
    repeat: Range = span((1.0, 6.0), 0.01, 100.0)
    offset: Range = span((0.0, 1.0), -1.0, 1.0)


@component
class Hide(OnGeoms):
    """With some probability, the geoms are not drawn. They still collide."""

    per: str = choice("body", "material", "geom")
    probability: float = chance(0.5)


@component
class Background(Component):
    """With some probability, a generated sky, or a picture from `folder` that fills the frame."""

    probability: float = chance(0.9)
    folder: str | None = directory()


@component
class LightRig(Component):
    """Spot lights all round the scene, in place of the model's own. The headlight stays.

    Attributes:
        target: What they aim at; by default the middle of the scene.
        distance_m: How far from it each stands, across the floor.
        height_m: How far above it.
    """

    count: int = number(6, 1, 16, whole=True)
    target: tuple[float, float, float] | None = point()
    distance_m: Range = span((1.0, 1.5), 0.01, 1000.0)
    height_m: Range = span((0.5, 1.5), -1000.0, 1000.0)


@component
class LightIntensity(Component):
    """A total brightness, shared among all the lights by random weights, and ambient light."""

    total: Range = span((0.6, 1.4), 0.0, 10.0)
    weight: Range = span((1.0, 3.0), 0.001, 1000.0)
    ambient: Range = span((0.2, 0.45), 0.0, 1.0)


@component
class LightCone(Component):
    """Each spot light's half angle."""

    cutoff_deg: Range = span((27.0, 33.0), 1.0, 90.0)


@component
class LightHue(Component):
    """A tint for each light."""

    hue: Range = span((0.0, 1.0), -1.0, 1.0)
    saturation: Range = span((0.0, 0.3), 0.0, 1.0)


@component
class Distractors(Component):
    """Balls, boxes, cylinders and capsules that are seen but never touched.

    Attributes:
        count: How many a world has.
        x_m, y_m: Where they stand.
        z_m: The height of what they stand on.
        size_m: Each one's width, depth and height.
        hue: By default from orange to green, less any near the task's objects' own.
    """

    count: Range = span((0, 6), 0, 64, whole=True)
    x_m: Range = span((-0.15, 0.45), -1000.0, 1000.0)
    y_m: Range = span((-0.35, 0.35), -1000.0, 1000.0)
    z_m: Range = span(0.0, -1000.0, 1000.0)
    size_m: Range = span((0.012, 0.04), 0.001, 100.0)
    hue: Range = span((0.1, 0.45), -1.0, 1.0)
    saturation: Range = span((0.0, 1.0), 0.0, 1.0)
    value: Range = span((0.1, 1.0), 0.0, 1.0)
