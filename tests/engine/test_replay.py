from copy import deepcopy

import pytest
import torch
from torch import nn

from mmdet_smallobj.engine import jobs, replay
from mmdet_smallobj.engine.config import read_config
from mmdet_smallobj.experiments.cost import build_model
from tests.helpers import TINY, perturb

gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
SSD = {
    "model.pretrained": None,
    "model.backbone": dict(depth=18, base_channels=8, stem_channels=8),
    "model.neck.in_channels": (16, 64),
    "model.neck.out_channels": (16, 64, 24, 24, 24, 24),
}
MODELS = {
    "aerial": ("aerial_n", {}),
    "rfpn_csma": ("yolov5s_rfpn_cem_csma_visdrone", {"width": 0.25}),
    "cem": ("yolov5s_cem_visdrone", {"width": 0.25}),
    "manet": ("manet300_r50_c_voc", SSD),
    "frozen": ("ssd300_r50_voc", SSD | {"model.backbone.frozen_stages": 4}),
}


def model_of(name):
    return build_model(read_config(*deepcopy(MODELS[name]))).train()


class Own(nn.Identity):
    pass


@pytest.mark.parametrize("name", MODELS)
def test_our_models_can_be_replayed(name):
    assert replay.can_replay(model_of(name))


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.neck.add_module("own", Own()),
        lambda model: model.backbone.stem.register_forward_hook(lambda *unused: None),
        lambda model: setattr(model.backbone, "with_cp", True),
        nn.SyncBatchNorm.convert_sync_batchnorm,
    ],
)
def test_code_that_must_run_in_each_step_is_not_replayed(change):
    change(model := model_of("aerial"))
    assert not replay.can_replay(model)


@gpu
@pytest.mark.parametrize("name", MODELS)
def test_a_replay_gives_the_same_features_gradients_and_statistics(name):
    """In float64, through updates, summed gradients, a short batch and a change of mode."""
    plain = model_of(name).to("cuda", torch.float64)
    perturb(plain)
    other = deepcopy(plain)
    replayed = replay.ReplayedFeatures(other)
    side = 300 if MODELS[name][0].endswith("voc") else 128
    for step, batch in enumerate([4, 4, 4, 4, 4, 4, 2, 4, 4, 4]):
        images = torch.rand(batch, 3, side, side, device="cuda", dtype=torch.float64)
        results = []
        for model, features in ((plain, plain.extract_feat), (other, replayed)):
            model.train(step != 8)
            levels = features(images)
            sum(level.sin().mean() for level in levels).backward()
            grads = {key: p.grad for key, p in model.named_parameters() if p.grad is not None}
            results.append(deepcopy(([x.detach() for x in levels], grads, model.state_dict())))
            if step % 2:
                torch.optim.SGD(model.parameters(), 1e-5).step()
                model.zero_grad()
        torch.testing.assert_close(*results, rtol=1e-4, atol=1e-6)
        assert (replayed.recording is not None) == (step >= 3)


@gpu
@pytest.mark.parametrize("amp", [False, True])
def test_a_run_learns_the_same_with_and_without(amp, scenes, tmp_path, monkeypatch):
    made, record = [], replay._Recording
    monkeypatch.setattr(replay, "_Recording", lambda *given: made.append(1) or record(*given))
    losses = []
    for wanted in (False, True):
        settings = {"data": str(scenes), "work_dir": str(tmp_path / str(wanted)), "epochs": 1}
        settings |= {"cuda_graph": wanted, "train_dataloader.num_workers": 2}
        runner = jobs.train(read_config("yolov5s_rfpn_cem_csma_visdrone", TINY | settings), amp=amp)
        losses.append(runner.message_hub.get_scalar("train/loss").mean())
        assert len(made) == wanted
    assert losses[1] == pytest.approx(losses[0], rel=0.02)
