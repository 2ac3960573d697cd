"""Seams, with a stand-in network that reports each patch of one value as it sees it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torchvision

from mmdet_smallobj import UserError
from mmdet_smallobj.core.selection import Selection
from mmdet_smallobj.core.tiling import Tiling

SELECT = Selection(0.1, 0.6, 30000, 500, True)
# 608×352 becomes two tiles, over x = 0 to 352 and 256 to 608, with their seam at 304.
TILING = Tiling(crop=96, overlap=64, pixels=352 * 352)


def network(images):
    """Finds patches of 4 to 96 pixels, also cut ones. Its score depends on the tile."""
    boxes = []
    blue, green, red = images[0].transpose(2, 0, 1)
    for value in np.unique(blue[(green == 255) & (red == 0)]):
        ys, xs = np.nonzero((blue == value) & (green == 255))
        if 4 <= max(np.ptp(xs), np.ptp(ys)) + 1 <= 96:
            boxes.append([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
    boxes = np.array(boxes, np.float32).reshape(1, -1, 4)
    return boxes, 0.5 + boxes[..., :1] / 1e4


def detect(boxes, size_wh=(608, 352), tiling=TILING, network=network):
    image = np.zeros((*size_wh[::-1], 3), np.uint8)
    for value, (x1, y1, x2, y2) in enumerate(boxes, start=1):
        image[y1:y2, x1:x2] = (value, 255, 0)
    return sorted(tiling.detect(image, network, SELECT).boxes.tolist())


def test_the_literal_cases_have_the_tiles_they_assume():
    windows = [tile.window.tolist() for tile in TILING.tiles(608, 352)]
    assert windows == [[0, 0, 352, 352], [256, 0, 608, 352]]


@pytest.mark.parametrize(
    "boxes",
    [
        pytest.param([], id="nothing"),
        pytest.param([[299, 10, 309, 20]], id="centred on the seam"),
        pytest.param([[345, 10, 360, 20]], id="cut by the first tile"),
        pytest.param([[250, 10, 262, 20]], id="cut by the second tile"),
        pytest.param([[272, 10, 336, 74]], id="as large as the overlap"),
        pytest.param([[294, 10, 304, 20], [304, 10, 314, 20]], id="two that touch at the seam"),
        pytest.param([[342, 10, 352, 20], [352, 10, 362, 20]], id="two that touch at an edge"),
        pytest.param([[0, 0, 9, 9], [599, 343, 608, 352]], id="in the image's corners"),
        pytest.param([[256, 40, 352, 80]], id="cut by both tiles"),
        pytest.param([[20, 20, 108, 108]], id="found in the overview too"),
        pytest.param([[120, 40, 496, 200]], id="larger than a tile"),
    ],
)
def test_each_object_comes_out_once_and_whole(boxes):
    assert detect(boxes) == boxes


@pytest.mark.parametrize("seed", range(20))
def test_scattered_objects_on_any_grid(seed):
    rng = np.random.default_rng(seed)
    width, height = rng.integers(100, 1100, 2).tolist()
    corners = [(x, y) for x in range(0, width - 80, 80) for y in range(0, height - 80, 80)]
    corners = np.array(corners) + rng.integers(0, 24, (len(corners), 2))
    boxes = np.hstack([corners, corners + rng.integers(4, 56, corners.shape)]).tolist()
    assert detect(boxes, (width, height)) == sorted(boxes)


@pytest.mark.parametrize("seed", range(50))
def test_tiles_cover_the_image_within_the_budget(seed):
    rng = np.random.default_rng(seed)
    size = np.exp(rng.uniform(0, 9.9, 2)).astype(int)
    tiling = Tiling(crop=256, pixels=int(rng.integers(512, 3000)) ** 2)
    windows = np.array([tile.window for tile in tiling.tiles(*size)])
    assert (windows % 32 == 0).all() and (windows[:, 2:] - windows[:, :2]).prod(
        1
    ).max() <= tiling.pixels
    for axis in (0, 1):
        starts, ends = np.unique(windows[:, axis]), np.unique(windows[:, axis + 2])
        assert starts[0] == 0 and 0 <= ends[-1] - size[axis] < 32
        assert (ends[:-1] - starts[1:] >= tiling.overlap).all()


@pytest.mark.parametrize(
    "size, most", [((1360, 765), 1.02), ((3840, 2160), 1.17), ((5472, 3648), 1.17)]
)
def test_few_pixels_are_spent_twice(size, most):
    windows = np.array([tile.window for tile in Tiling(crop=256).tiles(*size)])
    assert (windows[:, 2:] - windows[:, :2]).prod(1).sum() / np.prod(size) < most


@pytest.mark.parametrize(
    "side, score, threshold, count",
    [
        (1024, 0.1, 0.01, 500),
        (4096, 0.1, 0.01, 8000),
        (1024, 0.5, 0.01, 1024),
        (1024, 0.1, 0.09, 1024),
    ],
)
def test_only_a_tests_weak_guesses_are_limited(side, score, threshold, count):
    def crowd(images):
        corners = np.mgrid[8 : images.shape[2] - 8 : 32, 8 : images.shape[1] - 8 : 32]
        corners = corners.reshape(2, -1).T.astype(np.float32)
        return np.hstack([corners, corners + 8])[None], np.full((1, len(corners), 1), score, "f")

    image, select = np.zeros((side, side, 3), np.uint8), replace(SELECT, score_thr=threshold)
    image[::64, ::64] = 1  # a tile of one colour would be passed over
    assert len(Tiling(crop=256).detect(image, crowd, select)) == count


@pytest.mark.parametrize("side", [128, 144, 148, 400])
def test_an_object_larger_than_a_crop_is_found_in_an_image_of_any_size(side):
    assert detect([[8, 8, 120, 80]], (side, side)) == [[8, 8, 120, 80]]


def test_tiles_in_batches_give_what_they_give_alone():
    def batched(images):
        sizes.append(len(images))
        outputs = [network(image[None]) for image in images]
        return [boxes[0] for boxes, _ in outputs], [scores[0] for _, scores in outputs]

    batched.batch, sizes = 4, []
    boxes = [[x, x // 2, x + 20, x // 2 + 12] for x in range(10, 860, 50)]
    assert detect(boxes, (896, 608), network=batched) == boxes
    assert sizes[:2] == [4, 1]  # of six tiles, one is all black


def test_zoom_is_undone():
    assert detect([[40, 20, 60, 48]], tiling=Tiling(crop=96, zoom=0.5)) == [[40, 20, 60, 48]]


def test_impossible_tiles_are_refused():
    with pytest.raises(UserError, match="multiple of 32"):
        Tiling(crop=256, overlap=100)


@pytest.mark.parametrize("seed", range(12))
def test_selection_is_torchvisions_nms_on_all_candidates(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, rng.choice([15, 60, 400]), (1500, 2))
    boxes = np.hstack([corners, corners + rng.uniform(20, 40, (1500, 2))]).astype(np.float32)
    scores = (rng.permutation(4500).reshape(-1, 3) / 45000).astype(np.float32)  # with no ties
    multi_label = bool(seed % 2)
    found = Selection(0.02, 0.5, 3000, 40, multi_label)(boxes, scores)

    eligible = (scores > 0.02) & (multi_label | (scores == scores.max(1, keepdims=True)))
    rows, labels = np.nonzero(eligible)
    best = np.argsort(-scores[rows, labels])[:3000]
    rows, labels = rows[best], labels[best]
    candidates = map(torch.from_numpy, (boxes[rows], scores[rows, labels], labels))
    kept = torchvision.ops.batched_nms(*candidates, 0.5)[:40].numpy()
    assert (found.boxes == boxes[rows[kept]]).all() and (found.labels == labels[kept]).all()
