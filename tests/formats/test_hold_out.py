import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmdet_smallobj.core.records import Record
from mmdet_smallobj.formats import hold_out as rules
from mmdet_smallobj.formats.dataset import open_dataset
from mmdet_smallobj.formats.splits import held_out_twin, whole_split


@pytest.fixture
def held(monkeypatch):
    """The held-out ones among paths whose pictures are all unlike."""
    monkeypatch.setattr(rules, "thumbnails", lambda paths: ({}, []))

    def held(paths):
        records = [Record(Path(path).stem, Path(path), None) for path in paths]
        return {str(record.image) for record in rules.hold_out(records).held}

    return held


@pytest.mark.parametrize(
    "pattern",
    [
        "/d/images/{flight:07}_{frame:05}_d_{serial:07}.jpg",
        "/d/images/1_{flight}_30_0_{serial:05}.jpg",
        "/d/flight {flight}/DCIM/100MEDIA/DJI_{frame:04}.JPG",
        "/d/site{flight}/rgb/{serial}.jpg",
        "/d/DJI_{flight:04}_frame{frame}_jpg.rf.{serial}.jpg",
    ],
)
def test_whole_flights_are_held_out_and_stay_so_as_more_arrive(held, pattern):
    flights = [
        {pattern.format(flight=i, frame=j, serial=12 * i + j) for j in range(12)} for i in range(80)
    ]
    everything, earlier = set().union(*flights), set().union(*flights[:50])
    chosen = held(everything)
    assert 0.1 <= len(chosen) / len(everything) <= 0.35
    assert all(flight <= chosen or not flight & chosen for flight in flights)
    assert held(earlier) == chosen & earlier


def test_one_flight_keeps_its_runs_when_a_second_repeats_its_names(held):
    first, second = (
        [f"/d/{f}/DJI_{i:04}.JPG" for i in range(n)] for f, n in (("a", 90), ("b", 60))
    )
    assert held(first) == {*first[20:30], *first[70:80]}
    assert held(first + second) == held(first) | {*second[20:30]}


def test_a_class_with_a_folder_of_its_own_is_still_trained_on(held):
    records = [
        Record(f"{i}", Path(f"/d/{kind}/{i}.jpg"), None, labels=np.array([label]))
        for label, kind in enumerate(["cats", "dogs", "owls", "rats"])
        for i in range(50)
    ]
    assert {record.labels[0] for record in rules.hold_out(records).kept} == {0, 1, 2, 3}


def test_near_copies_stay_on_one_side_whatever_their_names(tmp_path):
    rng, records = np.random.default_rng(0), []
    for scene in "abcdefghijklmnopqrst":
        picture = Image.fromarray(rng.integers(256, size=(4, 4), dtype=np.uint8))
        for name, side in ((scene, 96), (f"copy of {scene}", 144)):
            picture.resize((side, side)).save(path := tmp_path / f"{name}.jpg")
            records.append(Record(name, path, (side, side)))
    kept, held, _ = rules.hold_out(records)
    assert held and {r.name[-1] for r in kept}.isdisjoint(r.name[-1] for r in held)
    unmoving = [replace(record, image=tmp_path / f"same {record.name}.jpg") for record in records]
    for record in unmoving:
        picture.save(record.image)
    assert 4 <= len(rules.hold_out(unmoving).held) <= 14


def test_the_rule_by_name_is_the_one_that_stored_checkpoints_mean():
    records = [Record(f"{i // 2}_jpg.rf.{i}", None, None) for i in range(400)]
    digests = (hashlib.sha256(f"{i // 2}_jpg".encode()).hexdigest() for i in range(400))
    expected = [r for r, digest in zip(records, digests, strict=True) if digest < "3" * 12]
    assert rules.hold_out_by_name(records).held == expected


def test_the_names_of_parts():
    names = ["train", "train:kept", "a:b:kept-by-name", "train:held-out-by-name"]
    assert list(map(whole_split, names)) == ["train", "train", "a:b", "train"]
    assert list(map(held_out_twin, names)) == [None, "train:held-out", "a:b:held-out-by-name", None]


def test_pascals_test_set_validates_only_when_it_is_named(devkit):
    data = open_dataset(devkit)
    parts = [{record.name for record in data.read(split)} for split in data.usual_splits()]
    assert parts[0] | parts[1] == {*"abd"} and not parts[0] & parts[1] and parts[2] == {"c"}
    assert data.usual_splits(val="test") == ("trainval", "test", "test")
    assert data.usual_splits(val="val")[0] == "train"
    assert data.usual_splits(val="trainval:held-out")[0] == "trainval:kept"
