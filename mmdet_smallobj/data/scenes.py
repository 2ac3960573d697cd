"""Synthetic aerial scenes in VisDrone's format, for the demo and the tests."""

from pathlib import Path

import cv2
import numpy as np

from ..formats.visdrone import CLASSES

# Each class's share of the objects, then its length and width in pixels.
_OBJECTS = {
    "pedestrian": (0.2, 8, 8),
    "car": (0.35, 15, 8),
    "van": (0.15, 18, 9),
    "truck": (0.12, 25, 10),
    "bus": (0.08, 32, 10),
    "motor": (0.1, 12, 5),
}
_GLASS = (45, 35, 30)
_Rng = np.random.Generator


def write_split(folder: Path, count: int, seed: int, size: int = 160) -> None:
    """Write `count` scenes under `images` and `annotations`."""
    rng = np.random.default_rng(seed)
    for part in ("images", "annotations"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for index in range(count):
        image, rows = draw_scene(rng, size)
        name = f"scene_{seed}_{index:05}"
        cv2.imencode(".jpg", image)[1].tofile(folder / "images" / f"{name}.jpg")
        text = "".join(",".join(map(str, row)) + "\n" for row in rows)
        (folder / "annotations" / f"{name}.txt").write_text(text)


def draw_scene(rng: _Rng, size: int) -> tuple[np.ndarray, list[list[int]]]:
    """A BGR image and its label rows."""
    image, occupied = _draw_ground(rng, size)
    names, shares = list(_OBJECTS), [share for share, _, _ in _OBJECTS.values()]
    rows = []
    for kind in rng.choice(len(names), rng.integers(14, 30), p=shares):
        sprite, mask = _draw_object(rng, names[kind])
        h, w = mask.shape
        x, y = int(rng.integers(size - w)), int(rng.integers(size - h))
        window = slice(y, y + h), slice(x, x + w)
        if not occupied[window].any():
            occupied[window] = 1
            image[window][mask] = sprite[mask]
            rows.append([x, y, w, h, 1, CLASSES.index(names[kind]) + 1, 0, 0])
    lit = cv2.GaussianBlur(image, (3, 3), 0.5) * rng.uniform(0.75, 1.15)
    return (lit + rng.normal(0, 4, (size, size, 1))).clip(0, 255).astype(np.uint8), rows


def _draw_ground(rng: _Rng, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Fields, roads, roofs and trees, and a mask of where nothing can stand."""
    tones = rng.uniform((60, 95, 80), (100, 140, 130)) + rng.normal(0, 10, (6, 6, 3))
    image = cv2.resize(tones, (size, size), interpolation=cv2.INTER_CUBIC).astype(np.uint8)
    for road in range(rng.integers(2, 5)):
        view = image if road % 2 else image.transpose(1, 0, 2)
        middle, half = rng.integers(16, size - 16), rng.integers(10, 17)
        view[middle - half : middle + half] = rng.integers(85, 115)
        view[middle, np.arange(size) % 12 < 6] = 205
    occupied = np.zeros((size, size), np.uint8)
    for _ in range(rng.integers(1, 4)):
        (x, y), (w, h) = rng.integers(size, size=2), rng.integers(14, 36, 2)
        roof = rng.integers(70, 180) + rng.integers(-20, 20, 3)
        image[y : y + h, x : x + w] = roof
        image[y + h // 2 : y + h, x : x + w] = roof * 0.8
        occupied[y : y + h, x : x + w] = 1
    for _ in range(rng.integers(4, 12)):
        centre, radius = rng.integers(size, size=2).tolist(), int(rng.integers(2, 8))
        cv2.circle(image, centre, radius, rng.uniform((25, 60, 25), (55, 105, 60)).tolist(), -1)
        cv2.circle(occupied, centre, radius, (1,), -1)
    return image, occupied


def _draw_object(rng: _Rng, name: str) -> tuple[np.ndarray, np.ndarray]:
    """An object seen from above, facing one of four ways, and the mask of its pixels."""
    length, width = np.round(np.array(_OBJECTS[name][1:]) * rng.uniform(1, 1.25)).astype(int)
    paint = rng.permutation([rng.integers(170, 256), rng.integers(30, 256), rng.integers(20, 120)])
    sprite = np.full((width, length, 3), paint, np.uint8)
    mask = np.ones((width, length), bool)
    mask[:: width - 1, :: length - 1] = False
    if name == "pedestrian":
        y, x = np.ogrid[-1 : 1 : width * 1j, -1 : 1 : length * 1j]  # type: ignore[misc]
        mask = x**2 + y**2 < 1.1
        sprite[x**2 + y**2 < 0.25] = _GLASS
    elif name == "motor":
        sprite[:, :2] = sprite[:, -2:] = 15
    else:
        front = length // 4 if name == "car" else 2
        sprite[1:-1, front : front + 2] = _GLASS
        if name == "car":
            sprite[1:-1, -4:-2] = _GLASS
        elif name == "van":
            sprite[1:-1, 5:-1] = 240
        elif name == "truck":
            sprite[:, 7:] = rng.integers(150, 220)
        else:
            sprite[3:-3, 7::4] = 250
    turns = int(rng.integers(4))
    return np.rot90(sprite, turns), np.rot90(mask, turns)
