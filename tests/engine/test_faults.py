"""Training as a process that gets signalled, killed, doubled or spread over nodes."""

import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
import torch

from mmdet_smallobj import UserError
from mmdet_smallobj.engine import jobs
from mmdet_smallobj.engine.config import read_config
from mmdet_smallobj.engine.schedule import ProgressScheduleHook
from mmdet_smallobj.engine.work_dir import latest_checkpoint
from mmdet_smallobj.errors import Interrupted
from tests.helpers import REPO, TINY, as_options

FULL = "yolov5s_rfpn_cem_csma_visdrone"
SMALL = TINY | {"train_dataloader.dataset.indices": 24, "epochs": 2}


@pytest.fixture
def train(scenes, tmp_path):
    def call(folder, resume=None, **settings):
        place = {"data": str(scenes), "work_dir": str(tmp_path / folder)}
        return jobs.train(read_config(FULL, SMALL | place | settings), resume=resume)

    return call


@pytest.fixture
def start(scenes, tmp_path):
    started = []

    def call(folder, processes=0, env=None, **settings):
        head = [sys.executable, "-m", "mmdet_smallobj", "train", FULL]
        head = [REPO / "tools/dist_train.sh", FULL, str(processes)] if processes else head
        words = ["--data", scenes, "--work-dir", tmp_path / folder, "--resume"]
        started.append(
            subprocess.Popen(
                [*head, *words, *as_options(SMALL | settings)],
                env=os.environ | {"PYTHON": sys.executable} | (env or {}),
                **{"stderr": subprocess.PIPE, "text": True, "start_new_session": True},
            )
        )
        return started[-1]

    yield call
    for job in started:
        job.terminate()
        job.communicate()


def wait_for(job, folder, pattern):
    while not any(folder.glob(pattern)):
        assert job.poll() is None, job.stderr.read()
        time.sleep(0.001)


def children(pid):
    return [
        int(x)
        for path in Path(f"/proc/{pid}/task").glob("*/children")
        for x in path.read_text().split()
    ]


def assert_same_run(first, second):
    first, second = (torch.load(latest_checkpoint(folder)) for folder in (first, second))
    for part in ("state_dict", "ema_state_dict"):
        torch.testing.assert_close(first[part], second[part], atol=0, rtol=0)
    torch.testing.assert_close(
        first["optimizer"]["state"], second["optimizer"]["state"], atol=0, rtol=0
    )


def test_signals_save_first_and_the_run_goes_on_unchanged(train, tmp_path, monkeypatch):
    train("whole")
    signals = {0: signal.SIGTERM, 2: signal.SIGINT, 4: signal.SIGTERM}  # 2 ends an epoch

    def send(self, runner, batch_idx, data_batch=None, outputs=None):
        if runner.iter in signals:
            signal.raise_signal(signals[runner.iter])

    monkeypatch.setattr(ProgressScheduleHook, "after_train_iter", send)
    for step, number in signals.items():
        with pytest.raises(Interrupted) as stop:
            train("parts", "auto")
        assert stop.value.code == 128 + number
        assert torch.load(latest_checkpoint(tmp_path / "parts"))["meta"]["iter"] == step + 1
    (tmp_path / "parts").rename(tmp_path / "moved")
    train("moved", "auto")
    assert_same_run(tmp_path / "whole", tmp_path / "moved")
    assert not (tmp_path / "moved/interrupted.pth").exists()


def test_ctrl_c_with_loader_workers_and_a_second_job_in_the_folder(start, train, tmp_path):
    job = start("run", env={"OMP_NUM_THREADS": "4", "MKL_DYNAMIC": "false"}, epochs=999)
    wait_for(job, tmp_path, "run/epoch_*.pth")
    with pytest.raises(UserError, match="Another job is training"):
        train("run", "auto")
    assert children(job.pid)
    os.killpg(job.pid, signal.SIGINT)
    assert (job.communicate(timeout=60)[1], job.returncode) == ("", 130)
    assert latest_checkpoint(tmp_path / "run").name == "interrupted.pth"


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


@pytest.mark.slow
def test_killing_the_launcher_has_its_ranks_save_and_end(start, tmp_path):
    job = start("run", 2, epochs=99999)
    wait_for(job, tmp_path, "run/epoch_*.pth")
    ranks = children(job.pid)
    job.kill()
    try:
        job.communicate(timeout=100)  # the ranks hold its pipe open
    finally:
        for pid in filter(is_running, ranks):
            os.kill(pid, signal.SIGKILL)
    assert len(ranks) == 2 and latest_checkpoint(tmp_path / "run").name == "interrupted.pth"


@pytest.mark.slow
def test_frozen_stages_in_two_processes_and_the_death_of_one(start, tmp_path):
    job = start("run", 2, epochs=999, **{"model.backbone.frozen_stages": 1})
    wait_for(job, tmp_path, "run/epoch_2.pth")
    os.kill(max(children(job.pid)), signal.SIGKILL)
    assert job.wait(45) != 0
    weights = torch.load(latest_checkpoint(tmp_path / "run"))["ema_state_dict"]
    counts = [weights[f"module.backbone.{n}.bn.num_batches_tracked"] for n in ("stem", "stage2.0")]
    assert counts[0] == 0 < counts[1]


def test_an_empty_pointer_and_half_a_checkpoint_are_passed_over(train, tmp_path):
    train("run", epochs=1, **{"default_hooks.checkpoint.max_keep_ckpts": 1})
    (tmp_path / "run/last_checkpoint").write_text("")
    (tmp_path / "run/.epoch_2.pth.1.partial").write_text("half")
    assert train("run", "auto").message_hub.get_scalar("train/loss").data[0].shape == (3,)
    assert not any(tmp_path.glob("run/*.partial"))


def test_resuming_another_run_or_model_leaves_this_one_alone(train, trained, tmp_path):
    shutil.copytree(trained, tmp_path / "run")
    before = {path: path.read_bytes() for path in tmp_path.glob("run/*.p[ty]*")}
    with pytest.raises(UserError, match="already holds a run"):
        train("run", str(latest_checkpoint(trained)))
    with pytest.raises(UserError, match="does not fit"):
        train("run", "auto", **{"model.neck.node": "c3"})
    assert {path: path.read_bytes() for path in tmp_path.glob("run/*.p[ty]*")} == before


def test_a_loss_that_turns_nan_stops_the_run_at_that_step(train, tmp_path, monkeypatch):
    def spoil(self, runner, batch_idx, data_batch=None, outputs=None):
        if runner.iter == 3:
            runner.model.bbox_head.loss_obj.loss_weight = torch.nan

    monkeypatch.setattr(ProgressScheduleHook, "after_train_iter", spoil)
    with pytest.raises(UserError, match="loss_obj stopped being finite at step 5"):
        train("run")
    assert [path.name for path in tmp_path.glob("run/*.pth")] == ["epoch_1.pth"]


@pytest.mark.slow
def test_twenty_kills_change_nothing(start, tmp_path):
    """Every other kill comes while a checkpoint is being written."""
    folder, rng, during = tmp_path / "killed", random.Random(0), 0
    for kill in range(20):
        known, job = latest_checkpoint(folder), start("killed", epochs=120)
        while latest_checkpoint(folder) == known:
            assert job.poll() is None, job.stderr.read()
            time.sleep(0.01)
        if kill % 2:
            wait_for(job, folder, ".*.pth.*.partial")
        else:
            time.sleep(rng.uniform(0, 0.3))
        job.kill()
        job.wait()
        during += any(folder.glob(".*.partial"))
    assert during and start("killed", epochs=120).wait() == start("whole", epochs=120).wait() == 0
    assert_same_run(tmp_path / "whole", folder)


@pytest.mark.slow
def test_two_nodes_train_what_two_processes_do_beside_them(start, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        meeting = {"NNODES": "2", "PORT": str(probe.getsockname()[1])}
    nodes = [start("nodes", 1, meeting | {"NODE_RANK": rank}) for rank in "01"]
    others = [start(folder, 2) for folder in ("one", "another")]
    assert [job.wait(300) for job in nodes + others] == [0] * 4
    assert_same_run(tmp_path / "nodes", tmp_path / "one")
