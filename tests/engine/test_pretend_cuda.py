"""What a step of the recipe would make a GPU wait for, counted on pretend CUDA."""

import ast
import re
import subprocess
import sys

import pytest

from tests.helpers import as_options

SETTINGS = {
    "input_size": 64,
    "train_dataloader.batch_size": 2,
    "train_dataloader.sampler.repeats": 1,
    "train_dataloader.pin_memory": False,
    "train_dataloader.num_workers": 0,
    "val_dataloader.num_workers": 0,
    "val_dataloader.dataset.indices": 2,
}


@pytest.fixture
def last_step(real_data, scenes, tmp_path):
    tool = real_data.parent / "tools/pretend_gpu.py"
    if not tool.exists():
        pytest.skip(f"needs {tool}")

    def train(ranks, epochs):
        settings = SETTINGS | {"epochs": epochs, "train_dataloader.dataset.indices": 6 * ranks}
        words = [tool, "train", "aerial_n", "--data", scenes, "--work-dir", tmp_path, "--resume"]
        if ranks > 1:
            launcher = ["-m", "mmdet_smallobj.torchrun", "--standalone", "--local-addr=127.0.0.1"]
            words = [*launcher, f"--nproc-per-node={ranks}", "--", *words, "--launcher=pytorch"]
        output = subprocess.check_output([sys.executable, *words, *as_options(settings)], text=True)
        return ast.literal_eval(re.findall(r"STEP (\{.*?\})", output)[-1])

    return train


def test_a_step_waits_three_times_fresh_or_resumed(last_step):
    fresh = last_step(ranks=1, epochs=1)
    assert fresh["syncs"] <= 3 and fresh["kernels"] < 1300
    assert last_step(ranks=1, epochs=2) == fresh


@pytest.mark.slow
def test_two_ranks_meet_twice_a_step(last_step):
    counts = last_step(ranks=2, epochs=1)
    assert counts["syncs"] <= 4 and counts["collectives"] <= 2
