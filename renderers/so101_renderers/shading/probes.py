"""Shadow rays from a sparse grid of pixels, which their neighbours share in a large image.

A pixel takes a hard shadow from the four probes round it, if they agree. It takes soft light as a
weighted mean of sixteen, of which only those on its own surface count. Otherwise it traces its own
rays, so edges stay where they are.
"""

import warp as wp

from so101_renderers.intrinsics import load4, xyz
from so101_renderers.shading.surface import Surface
from so101_renderers.visibility import Frame, Pixel

UNKNOWN = -1.0
_PROBES_ON_A_SIDE, _WIDEST_SPACING = 112, 3  # the least on an image's shorter side; pixels
_BORDER = 4  # more rows and columns, so that every pixel has probes all round it
_SAME_FACING = 0.9  # a cosine
_LEAST_WEIGHT = 0.1  # for soft light; one probe at most has a ninth


@wp.struct
class Probes:
    spacing: int  # in pixels; 0 if there are no probes
    columns: int
    rows: int
    planes: wp.array[wp.vec4]  # the surface's normal and its offset; zeros for the background
    surroundings: wp.array[wp.vec4]  # the light from all round
    shares: wp.array2d[wp.float16]  # how much of each lamp can be seen


@wp.struct
class Nearby:
    """The probes that one pixel may borrow from."""

    probes: Probes
    corner: int
    weights: wp.mat44  # they sum to 1
    is_usable: bool


def probe_grid(height: int, width: int) -> tuple[int, int, int]:
    """Return the spacing, rows and columns of an image's probes."""
    spacing = min(min(height, width) // _PROBES_ON_A_SIDE, _WIDEST_SPACING)
    if spacing < 2:
        return 0, 0, 0
    return spacing, (height - 1) // spacing + _BORDER, (width - 1) // spacing + _BORDER


def make_probes(sizes: list[tuple[int, int, int]], lights: int, soft: bool) -> list[Probes]:
    """For batches of these counts, heights and widths, which take turns with the same memory."""
    grids = [probe_grid(height, width) for _, height, width in sizes]
    most = max(
        size[0] * rows * columns for size, (_, rows, columns) in zip(sizes, grids, strict=True)
    )
    planes, surroundings = (wp.zeros(most * soft, dtype=wp.vec4) for _ in range(2))
    shares = wp.zeros((lights, most), dtype=wp.float16)
    made = [Probes() for _ in grids]
    for probes, grid in zip(made, grids, strict=True):
        probes.spacing, probes.rows, probes.columns = grid
        probes.planes, probes.surroundings, probes.shares = planes, surroundings, shares
    return made


@wp.func
def _weights(past: float, soft: bool) -> wp.vec4:
    """For a pixel that is this far past the second of four probes.

    The rays of soft light repeat at every third probe. Each of the three gets the same weight, so
    the pattern leaves no grain.
    """
    return wp.where(soft, wp.vec4(1.0 - past, 1.0, 1.0, past) / 3.0, wp.vec4(0.0, 0.5, 0.5, 0.0))


@wp.func
def find_nearby(
    probes: Probes, frame: Frame, pixel: Pixel, surface: Surface, width_m: float, soft: bool
) -> Nearby:
    """`width_m` is what the pixel covers."""
    at = wp.vec2(float(pixel.xy[0]), float(pixel.xy[1])) / float(probes.spacing)
    column, row = int(at[0] + 0.01), int(at[1] + 0.01)  # the grid starts one probe outside
    weights = wp.outer(_weights(at[1] - float(row), soft), _weights(at[0] - float(column), soft))
    corner = ((pixel.image - frame.first_image) * probes.rows + row) * probes.columns + column
    if not soft:
        return Nearby(probes, corner, weights, True)
    total = float(0.0)
    for i in range(4):
        for j in range(4):
            plane = load4(probes.planes, corner + i * probes.columns + j)
            is_level = wp.abs(wp.dot(xyz(plane), surface.point) - plane[3]) < width_m
            if not is_level or wp.dot(xyz(plane), surface.facet) < _SAME_FACING:
                weights[i, j] = 0.0
            total += weights[i, j]
    return Nearby(probes, corner, weights / wp.max(total, _LEAST_WEIGHT), total > _LEAST_WEIGHT)


@wp.func
def borrowed_share(nearby: Nearby, light: int, soft: bool) -> float:
    """Return how much of a lamp the pixel sees, or UNKNOWN."""
    if not nearby.is_usable:
        return UNKNOWN
    probes, share = nearby.probes, float(0.0)
    for i in range(4):
        for j in range(4):
            if soft or (wp.min(i, j) > 0 and wp.max(i, j) < 3):
                at = nearby.corner + i * probes.columns + j
                share += nearby.weights[i, j] * float(probes.shares[light, at])
    return wp.where(soft or share < 0.01 or share > 0.99, share, UNKNOWN)


@wp.func
def borrowed_surroundings(nearby: Nearby) -> wp.vec3:
    probes, total = nearby.probes, wp.vec3()
    for i in range(4):
        for j in range(4):
            at = nearby.corner + i * probes.columns + j
            total += nearby.weights[i, j] * xyz(load4(probes.surroundings, at))
    return total
