"""A checkpoint's export in the cache. Only the slow test traces: others copy a stored export."""

import lzma
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from filelock import FileLock

from mmdet_smallobj import Detector
from mmdet_smallobj.inference import cache_filler, cached_backend, model_cache, runtimes
from mmdet_smallobj.inference import export as exporting
from mmdet_smallobj.inference.cached_backend import Entry, WarmingNetwork
from mmdet_smallobj.inference.openvino_network import OpenVINONetwork
from tests.helpers import REPO

STORED = REPO / "tests/stored"
SCENE = STORED / "scene.png"


@pytest.fixture
def entry(tmp_path, monkeypatch):
    monkeypatch.setenv("SMALLOBJ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SMALLOBJ_PRECISION", "float32")
    monkeypatch.setattr(runtimes, "may_have_gpu", lambda: False)
    return Entry.of(shutil.copy(STORED / "version2.pth", tmp_path / "best.pth"))


@pytest.fixture
def asked(monkeypatch):
    """The entries for which a process would have been started."""
    entries = []
    monkeypatch.setattr(Entry, "start_filling", lambda self: entries.append(self))
    return entries


def copy_export(checkpoint, out):
    out.write_bytes(lzma.decompress((STORED / "version2.onnx.xz").read_bytes()))


def opened(entry, **options):
    return Detector(entry.checkpoint, device="cpu", **options)


def test_a_first_photo_starts_nothing_and_a_second_run_does(entry, asked):
    opened(entry)(SCENE)
    assert asked == []
    again = opened(entry)
    again(SCENE), again(SCENE)
    assert asked == [entry]


def test_a_long_run_asks_for_the_export_and_moves_to_it(entry, asked, monkeypatch):
    monkeypatch.setattr(cached_backend, "_WORTH_EXPORTING", 1)
    detector = opened(entry, score_thr=0.1)
    detector(SCENE)
    before = detector(SCENE)
    assert asked == [entry]
    copy_export(entry.checkpoint, entry.export)
    after = detector(SCENE)
    assert isinstance(detector.backend.network.current, OpenVINONetwork)
    assert len(before) and after.boxes == pytest.approx(before.boxes, abs=0.01)


def test_a_warm_cache_spares_torch(entry):
    copy_export(entry.checkpoint, entry.export)
    script = (
        "import sys; from mmdet_smallobj import Detector;"
        f"assert len(Detector({str(entry.checkpoint)!r}, device='cpu')({str(SCENE)!r}));"
        "assert not {'torch', 'mmengine'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_machine_that_may_have_a_gpu_asks_torch(entry, monkeypatch):
    copy_export(entry.checkpoint, entry.export)
    assert isinstance(Detector(entry.checkpoint).backend.network, OpenVINONetwork)
    monkeypatch.setattr(runtimes, "may_have_gpu", lambda: True)
    assert not isinstance(Detector(entry.checkpoint).backend.network, OpenVINONetwork)


def test_other_weights_or_other_code_are_another_entry(entry, tmp_path, monkeypatch):
    assert Entry.of(shutil.copy(entry.checkpoint, tmp_path / "copy.pth")).export == entry.export
    assert Entry.of(STORED / "version1.pth").export != entry.export
    layers = tmp_path / "own_package/models/layers.py"
    layers.parent.mkdir(parents=True)
    layers.write_text("width = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(model_cache, "_PACKAGES", ("own_package",))
    before = Entry.of(entry.checkpoint)
    layers.write_text("width = 16")
    assert Entry.of(entry.checkpoint) != before


def test_a_damaged_entry_or_an_unusable_folder_costs_only_time(entry, asked, monkeypatch):
    entry.export.write_bytes(b"cut")
    detector = opened(entry)
    assert isinstance(detector.backend.network, WarmingNetwork) and not entry.export.exists()
    monkeypatch.setenv("SMALLOBJ_CACHE", str(entry.checkpoint))  # which is no folder
    assert np.array_equal(opened(entry)(SCENE).boxes, detector(SCENE).boxes)


def test_one_process_fills_at_a_time(entry, monkeypatch):
    monkeypatch.setattr(exporting, "export", copy_export)
    with FileLock(entry.export.with_name("filling.lock")):
        cache_filler.fill(entry)
    assert not entry.export.exists()
    cache_filler.fill(entry)
    assert entry.open(None)


def test_a_checkpoint_that_is_replaced_meanwhile_leaves_no_entry(entry, monkeypatch):
    def export_a_newer_one(checkpoint, out):
        shutil.copy(STORED / "version1.pth", checkpoint)
        copy_export(checkpoint, out)

    monkeypatch.setattr(exporting, "export", export_a_newer_one)
    cache_filler.fill(entry)
    assert not list(entry.export.parent.glob(f"{entry.export.stem}*"))


def test_a_failure_is_recorded_and_not_repeated(entry, monkeypatch):
    monkeypatch.setattr(exporting, "export", lambda *_: 1 / 0)
    cache_filler.fill(entry)
    assert "ZeroDivisionError" in entry.failure.read_text() and not entry.export.exists()
    monkeypatch.setattr(subprocess, "Popen", pytest.fail)
    entry.start_filling()


def test_pruning_deletes_our_oldest_files_and_no_others(tmp_path, monkeypatch):
    monkeypatch.setattr(model_cache, "_MOST_BYTES", 2 * 2**20)
    names = ["mine.onnx", *(f"{digit * 64}.onnx" for digit in "abc")]
    for age, name in enumerate(reversed(names)):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    model_cache.prune(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {names[0], *names[2:]}


@pytest.mark.slow
def test_a_real_process_fills_the_cache(entry, monkeypatch):
    started, start = [], subprocess.Popen

    def noting(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    opened(entry)
    detector = opened(entry)
    monkeypatch.setattr(subprocess, "Popen", noting)
    expected = detector(SCENE)
    assert [process.wait() for process in started] == [0]
    warm = opened(entry)
    assert isinstance(warm.backend.network, OpenVINONetwork)
    assert warm(SCENE).boxes == pytest.approx(expected.boxes, abs=0.01)
