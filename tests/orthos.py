"""Small orthomosaics with bright squares on them, and layers as a GIS saves them."""

import numpy as np
import rasterio
import shapely
from pyogrio import raw
from rasterio import Affine, warp

UTM = "EPSG:32611"
NORTH_UP = Affine(0.5, 0, 400_000, 0, -0.5, 3_800_000)
HALF = 5  # of a square's side, in pixels


def spots(size_wh, step=70, seed=0):
    """(N, 2) whole pixels, on a shaken grid."""
    xs, ys = (np.arange(30, side - 30, step) for side in size_wh)
    grid = np.stack(np.meshgrid(xs, ys), -1).reshape(-1, 2)
    return grid + np.random.default_rng(seed).integers(-20, 21, grid.shape)


def save_ortho(path, size_wh, xy, transform=NORTH_UP, blank=None, bands=3):
    pixels = np.full((bands, *size_wh[::-1]), 60, np.uint8)
    for x, y in xy:
        pixels[:, max(y - HALF, 0) : max(y + HALF, 0), max(x - HALF, 0) : max(x + HALF, 0)] = 220
    if blank is not None:
        pixels[(slice(None), *blank)] = 0
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path, "w", "GTiff", *size_wh, bands, UTM, transform, "uint8", nodata=0, tiled=True
    ) as file:
        file.write(pixels)
    return path


def squares(xy):
    return shapely.box(*(xy - HALF).T, *(xy + HALF).T)


def save_layer(path, shapes, crs=UTM, transform=NORTH_UP, layer=None, **columns):
    """`shapes` are in pixels."""

    def to_map(xy):
        return np.transpose(warp.transform(UTM, crs, *(transform @ tuple(xy.T))))

    path.parent.mkdir(parents=True, exist_ok=True)
    on_map = shapely.transform(np.array(shapes, object), to_map)
    values = [np.array(column) for column in columns.values()]
    kind = on_map[0].geom_type
    raw.write(
        path,
        shapely.to_wkb(on_map),
        values,
        list(columns),
        layer=layer,
        geometry_type=kind,
        crs=crs,
    )
    return path


def in_raster(records):
    """(N, 2): the centres of the objects that count, in their raster's pixels and in order."""
    parts = [
        (r.boxes[~r.ignored, :2] + r.boxes[~r.ignored, 2:]) / 2 + (r.window or (0, 0))[:2]
        for r in records
    ]
    return ordered(np.vstack(parts))


def ordered(xy):
    return xy[np.lexsort(np.round(xy).T)]


def shown(record, size_wh, corner=(0, 0)):
    """(H, W): the ground that a record teaches or scores. `corner` is where its raster starts."""
    own = np.ones(record.size_wh[::-1], bool)
    for x1, y1, x2, y2 in record.regions.clip(0).astype(int):
        own[y1:y2, x1:x2] = False
    x, y = np.add((record.window or (0, 0))[:2], corner)
    ground = np.zeros(size_wh[::-1], bool)
    ground[y : y + own.shape[0], x : x + own.shape[1]] = own
    return ground
