"""What a run takes from its data: bands, scaling, resolution, points, zoom and length."""

import numpy as np
import pytest
import rasterio
import torch
from mmengine import DefaultScope
from mmengine.registry import DATASETS, MODELS

import mmdet_smallobj as so
from mmdet_smallobj.core.images import read_image
from mmdet_smallobj.engine import checkpoint, fit, fit_rules
from mmdet_smallobj.engine.config import read_config
from mmdet_smallobj.engine.derived import resolve, with_data
from mmdet_smallobj.engine.measure import Sizes
from tests.inference.squares import save_raster

SMALL = {"width": 0.125, "input_size": 64, "train_dataloader.batch_size": 16}


def save(path, bands, metres=0.5):
    path.parent.mkdir(parents=True, exist_ok=True)
    transform = rasterio.Affine(metres, 0, 5e5, 0, -metres, 4e6)
    return save_raster(path, bands, crs="EPSG:32633", transform=transform)


def scene(seed, count=5):
    """Noise in 12 bits, with spots that only the last band shows."""
    rng = np.random.default_rng(seed)
    bands = rng.integers(1000, 1400, (count, 96, 96)).astype(np.uint16)
    grid = np.stack(np.meshgrid(*[np.arange(12, 96, 24)] * 2), 2).reshape(-1, 2)
    points = (grid + rng.integers(-5, 6, grid.shape))[rng.random(len(grid)) < 0.7]
    for x, y in points:
        bands[-1, y - 2 : y + 3, x - 2 : x + 3] = 1900
    return bands, points


def write_points(root, change=lambda bands, seed: bands, count=5):
    for seed in range(20):
        bands, points = scene(seed, count)
        path = save(root / f"{'val' if seed < 4 else 'train'}/{seed}.tif", change(bands, seed))
        np.savetxt(path.with_suffix(".csv"), points, "%d", ",", header="x,y", comments="")
    return root


@pytest.fixture(scope="module")
def spots(tmp_path_factory):
    return write_points(tmp_path_factory.mktemp("spots"))


@pytest.fixture(scope="module")
def run(spots, tmp_path_factory):
    work = tmp_path_factory.mktemp("run")
    options = SMALL | {"train_dataloader.sampler.repeats": 130}
    options["match_distance"] = "2m"
    return so.train("aerial_n", spots, work_dir=work, epochs=1, cfg_options=options)


def fitted(data, time_limit=None, **settings):
    cfg = with_data(read_config("aerial_n", {"data": str(data), **settings}))
    sentence = fit.to_data(cfg, time_limit)
    return resolve(cfg), sentence


def distances(found, points):
    return np.linalg.norm(found.boxes[:, None, :2] - (points + 0.5), axis=2)


def test_points_that_only_a_fifth_band_shows_are_found_at_any_resolution(run, tmp_path):
    assert run.metrics["points/F"] > 90
    (bands, points), detector = scene(99), so.Detector(run.best)
    found = detector(save(tmp_path / "same.tif", bands))
    assert (found.boxes[:, :2] == found.boxes[:, 2:]).all() and len(found) == len(points)
    assert distances(found, points).min(0).max() < 3
    assert (detector(bands.transpose(1, 2, 0)).boxes == found.boxes).all()
    finer = detector(save(tmp_path / "fine.tif", bands.repeat(3, 1).repeat(3, 2), 0.5 / 3))
    assert len(finer) == len(points) and distances(finer, 3 * points + 1).min(0).max() < 3 * 3


def test_other_bands_or_units_are_refused_by_name(run, tmp_path):
    (bands, _), detector = scene(99), so.Detector(run.best)
    with pytest.raises(so.UserError, match=r"has 3 bands .* takes 5 bands \(band 1, band 2"):
        detector(save(tmp_path / "three.tif", bands[:3]))
    with pytest.raises(so.UserError, match=r"values from 16\d\d\d to .* trained on 1000 to 1900"):
        detector(save(tmp_path / "shifted.tif", bands * 16))
    backwards = so.Detector(run.best, bands=[5, 4, 3, 2, 1])(save(tmp_path / "b.tif", bands[::-1]))
    assert (backwards.boxes == detector(save(tmp_path / "a.tif", bands)).boxes).all()


@pytest.mark.parametrize("config", [None, "aerial_n"])
def test_a_test_takes_its_settings_from_the_checkpoint(run, spots, config, tmp_path):
    options = SMALL if config else None
    scores = so.test(run.best, spots, config=config, work_dir=tmp_path, cfg_options=options)
    assert scores == pytest.approx(run.metrics)


def test_a_resumed_run_keeps_what_it_began_with(run, spots):
    cfg = fit.resolved_for(
        read_config("aerial_n", {"data": str(spots)}), checkpoint.load(run.work_dir / "epoch_1.pth")
    )
    assert fit.record(cfg) == {"crop": 64, "turns": True, "repeats": 130, "epochs": 1, "mined": 0}
    assert cfg.model.channels == 5 and cfg.model.tiling.resolution == pytest.approx(0.5, abs=1e-3)


def test_a_scaling_is_shared_so_that_a_dim_image_stays_dim(tmp_path):
    data = write_points(tmp_path, lambda bands, seed: bands + 30_000, count=1)
    bands = checkpoint.configured_bands(fitted(data)[0])
    plain = read_image(save(tmp_path / "a.tif", np.full((1, 8, 8), 31_300, np.uint16)), bands)
    assert bands.names == ("grey",) and (plain == 85).all()
    with pytest.raises(so.UserError, match=r"red, green, blue\), and the model takes 1 band"):
        read_image(save(tmp_path / "b.tif", (scene(0, 3)[0] % 256).astype(np.uint8)), bands)


def test_images_that_drift_apart_are_each_stretched_alone(tmp_path):
    data = write_points(tmp_path, lambda bands, seed: bands + 2000 * seed, count=1)
    assert checkpoint.configured_bands(fitted(data)[0]).scaling is None


@pytest.mark.parametrize("numbers", [[5], [5, 1], [5, 1, 2], None])
def test_each_crops_boxes_are_centred_on_its_points(spots, numbers):
    cfg, _ = fitted(spots, bands=numbers, input_size=64)
    channel, offsets = (2 if numbers else 4), []
    with DefaultScope.overwrite_default_scope("mmyolo"):
        dataset = DATASETS.build(cfg.train_dataloader.dataset)
    np.random.seed(0)
    for index in range(60):
        sample = dataset[index % len(dataset)]
        boxes = sample["data_samples"].gt_instances.bboxes
        assert np.allclose(boxes.widths, cfg.model.tiling.point_size)
        for x, y in boxes.centers.int().clamp(max=63).tolist():
            offsets.append(int(sample["inputs"][channel, y, x]))
    assert len(offsets) > 100 and np.mean(np.array(offsets) > 150) > 0.97


def test_weights_for_colour_give_the_same_features_with_more_bands(spots):
    models = []
    for numbers in ([1, 2, 3], None):
        with DefaultScope.overwrite_default_scope("mmyolo"):
            models.append(MODELS.build(fitted(spots, bands=numbers, **SMALL)[0].model).eval())
    colour, five = models
    weights, fresh = checkpoint.adapt_for_fine_tuning(five, colour.state_dict(), "colour")
    five.load_state_dict(weights)
    pixels = torch.rand(1, 5, 64, 64)
    assert not fresh
    assert torch.allclose(five.backbone(pixels)[0], colour.backbone(pixels[:, :3])[0], atol=1e-5)


def test_one_zoom_serves_training_and_prediction_and_a_stated_setting_wins(scenes):
    cfg, sentence = fitted(scenes)
    assert cfg.model.tiling.zoom == 1.4 and "a zoom of 1.4" in sentence
    assert cfg.train_dataloader.dataset.pipeline[0].zoom == (0.98, 1.96)
    cfg, sentence = fitted(scenes, zoom=0.5, epochs=3, **{"train_dataloader.sampler.repeats": 7})
    assert cfg.train_dataloader.dataset.pipeline[0].zoom == (0.35, 0.7) and "zoom" not in sentence
    assert (cfg.train_cfg.max_epochs, cfg.train_dataloader.sampler.repeats) == (3, 7)
    cfg, _ = fitted(scenes, **{"train_dataloader.dataset.pipeline.0.zoom": (1, 1)})
    assert cfg.model.tiling.zoom == 1


@pytest.mark.parametrize(
    "settings, mined",
    [
        ({}, 0.2),
        ({"time_limit": 3600, "epochs": 1}, 0.2),
        ({"time_limit": 300}, 0),
        ({"epochs": 1}, 0),
        ({"train_dataloader.dataset.pipeline.0.mined": 0}, 0),
        ({"train_dataloader.dataset.pipeline.0.mined": 0.5, "epochs": 1}, 0.5),
    ],
    ids=str,
)
def test_a_long_run_mines_unless_its_share_is_stated(scenes, settings, mined, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    cfg, sentence = fitted(scenes, **settings)
    assert cfg.train_dataloader.dataset.pipeline[0].mined == mined
    assert ("false detections" in sentence) == (mined == 0.2)


@pytest.mark.parametrize(
    "sides, zoom, crop",
    [([8, 12, 20], 1.4, 256), ([40] * 3, 1, 256), ([200] * 3, 0.2, 256), ([20, 20, 900], 1.4, 384)],
)
def test_the_zoom_and_the_crop_follow_the_objects(sides, zoom, crop):
    sizes = Sizes(np.array(sides), np.array(sides), np.zeros(0), 1e6)
    assert fit_rules.zoom_for(sizes, points=False) == zoom
    assert fit_rules.crop_for(sizes, zoom, 256) == crop


@pytest.mark.parametrize(
    "images, repeats, on_gpu, crops",
    [(10, 1, False, 24e3), (50, 10, False, 50e3), (6471, 45, False, 150e3), (6471, 45, True, 6e6)],
)
def test_the_length_suits_the_data_and_the_machine(images, repeats, on_gpu, crops):
    repeats, epochs = fit_rules.length_for(images, repeats, on_gpu)
    assert images * repeats * epochs == pytest.approx(crops, rel=0.1) and epochs >= 5


@pytest.mark.parametrize(
    "config, settings, message",
    [
        ("yolov5s_visdrone", {}, "Points need a model that trains on crops"),
        ("aerial_n", {"bands": [6]}, "no band 6"),
        ("aerial_n", {"bands": [0]}, "numbered from 1"),
        ("aerial_n", {"fit": ["zom"]}, "`fit` lists"),
        ("yolov5s_visdrone", {"zoom": 2}, "trains on crops"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(spots, config, settings, message):
    with pytest.raises(so.UserError, match=message):
        fit.to_data(with_data(read_config(config, {"data": str(spots), **settings})))
