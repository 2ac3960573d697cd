"""Clips whose true tracks are known: a camera that moves over a labelled still, or a demo scene.

A still has no parallax and nothing in it moves, so these are easier than real video in those ways.
"""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mmdet_smallobj.data.scenes import _OBJECTS, _draw_ground, _draw_object
from mmdet_smallobj.inference.video import VideoWriter

RATE = 30
VIEW_WH = (800, 448)


class Shot(NamedTuple):
    """A frame, the (2, 3) map from the ground to it, and every object's box on the ground."""

    image: np.ndarray
    camera: np.ndarray
    boxes: np.ndarray


def camera_path(rng, frames: int, ground_wh, view_wh) -> Iterator[np.ndarray]:
    """Pans across the ground while it sways, turns by up to 10° and zooms by up to 12%."""
    view, ground = np.array(view_wh), np.array(ground_wh)
    sweep = (ground[0] / 2 - 0.66 * view[0]) * rng.choice([-1, 1])
    phases = rng.uniform(0, 2 * np.pi, 4)
    for number in range(frames):
        waves = np.sin(2 * np.pi * np.array([0.9, 0.7, 0.3, 0.25]) * number / RATE + phases)
        centre = ground / 2 + [sweep * (2 * number / frames - 1), 0] + 0.05 * view * waves[:2]
        camera = cv2.getRotationMatrix2D(centre.tolist(), 10 * waves[2], 1 + 0.12 * waves[3])
        camera[:, 2] += view / 2 - centre
        yield camera


def in_view(boxes: np.ndarray, camera: np.ndarray, view_wh) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose centres are in the picture, and their boxes there.

    A box turns as the ellipse inside it would, since objects do not fill their corners.
    """
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ camera[:, :2].T + camera[:, 2]
    halves = np.sqrt(((boxes[:, 2:] - boxes[:, :2]) / 2) ** 2 @ camera[:, :2].T ** 2)
    rows = np.flatnonzero(((centres >= 0) & (centres < view_wh)).all(1))
    seen = np.hstack([centres - halves, centres + halves]).clip(0, np.tile(view_wh, 2))
    return rows, seen[rows]


def over_still(rng, still: np.ndarray, boxes: np.ndarray, frames: int) -> Iterator[Shot]:
    for camera in camera_path(rng, frames, still.shape[1::-1], VIEW_WH):
        yield Shot(cv2.warpAffine(still, camera, VIEW_WH, flags=cv2.INTER_CUBIC), camera, boxes)


def moving_scene(rng, frames: int) -> Iterator[Shot]:
    """Objects drive straight on at up to 3 pixels a frame, and may pass over each other."""
    side, view_wh, count = 280, (160, 160), 36
    ground, _ = _draw_ground(rng, side)
    sprites = [_draw_object(rng, name) for name in rng.choice(list(_OBJECTS), count)]
    sizes = np.array([mask.shape[::-1] for _, mask in sprites])
    starts = rng.uniform(0, side, (count, 2))
    speeds = np.eye(2)[sizes.argmax(1)] * rng.uniform(-3, 3, (count, 1))
    for number, camera in enumerate(camera_path(rng, frames, (side, side), view_wh)):
        corners = (starts + speeds * (number - frames / 2)).round().astype(int)
        image = ground.copy()
        for (x, y), (w, h), (sprite, mask) in zip(corners, sizes, sprites, strict=True):
            if 0 <= x <= side - w and 0 <= y <= side - h:
                image[y : y + h, x : x + w][mask] = sprite[mask]
        seen = cv2.warpAffine(image, camera, view_wh) + rng.normal(0, 4, (*view_wh, 1))
        yield Shot(
            seen.clip(0, 255).astype(np.uint8), camera, np.hstack([corners, corners + sizes])
        )


def film(shots: list[Shot], path: Path) -> None:
    with closing(VideoWriter(path)) as writer:
        for number, shot in enumerate(shots):
            writer.write(shot.image, number / RATE)
