"""The rows of MANet's tables, as they go on from one plain SSD."""

import pytest
import torch

from mmdet_smallobj.engine.checkpoint import adapt_for_fine_tuning
from mmdet_smallobj.engine.config import read_config, read_overlay, resolve
from mmdet_smallobj.experiments.cost import build_model
from mmdet_smallobj.experiments.definition import find_table, read_definition
from tests.helpers import REPO, perturb

TABLES = [read_definition(find_table(f"manet/table{number}")) for number in (3, 4)]
NARROW = {
    "model.backbone.base_channels": 12,
    "model.backbone.stem_channels": 12,
    "model.neck.out_channels": (24, 48, 96, 32, 32, 32),
}


def build(config):
    overlay = read_overlay(str(REPO / "projects/manet/resnet18_continued.py"))
    model = build_model(resolve(read_config(config, overlay | NARROW)))
    model.eval()
    return model


@pytest.fixture(scope="module")
def plain():
    return perturb(build("ssd300_r50_voc"))


@pytest.mark.parametrize("config", sorted({row.config for table in TABLES for row in table.rows}))
def test_a_row_starts_as_the_plain_ssd(config, plain):
    model, images = build(config), torch.randn(1, 3, 300, 300)
    weights, fresh = adapt_for_fine_tuning(model, plain.state_dict(), "plain.pth")
    model.load_state_dict(weights, strict=False)
    assert [name for name in fresh if not name.startswith("fusion.")] == []
    with torch.no_grad():
        scores, boxes = model(images)
        torch.testing.assert_close((scores, boxes), plain(images))
    assert [level.shape[2] for level in scores] == [38, 19, 10, 5, 3, 1]
