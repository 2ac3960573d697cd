import os

import pytest

from mmdet_smallobj import UserError
from mmdet_smallobj.inference.sources import Finder


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize("pattern", ["", "**/*.jpg"])
def test_links_are_followed_but_not_round_a_loop(tmp_path, pattern):
    touch(tmp_path, "photos/a.jpg", "card/b.jpg", "unrelated/c.jpg")
    links = {"photos/flight": "card", "photos/up": ".", "card/back": "photos", "card/self": "card"}
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    found = Finder().find([tmp_path / "photos" / pattern, tmp_path / "card/b.jpg"])
    assert found == {"a": tmp_path / "photos/a.jpg", "b": tmp_path / "photos/flight/b.jpg"}


def test_nothing_that_may_be_a_picture_is_passed_over_without_a_word(tmp_path):
    read = ["a.jfif", "b.HEIC", "c.dng", "d.JPG", "e.ts", "f.wmv", "g.jp2"]
    reported = [".cache", ".g.jpg", "d.DNG", "h.cr3", "i.gif"]
    touch(tmp_path, *read, ".cache/x.jpg", *reported[1:], "._a.jfif", "a.txt", "e.SRT")
    finder = Finder()
    assert [path.name for path in finder.find([tmp_path]).values()] == read
    notes = "\n".join(finder.take_notes())
    assert ".cache and 1 more: hidden" in notes and len(notes.splitlines()) == 4
    assert all(name in notes for name in reported[2:])
    with pytest.raises(UserError, match=r"holds no images.*h\.cr3"):
        finder.find([tmp_path / "*.cr3"])


def test_twins_are_numbered_in_linear_time():
    class Counting(set):
        lookups = 0

        def __contains__(self, name):
            self.lookups += 1
            return super().__contains__(name)

    finder, reserved = Finder(), Counting({"a-3"})
    names = [finder.new_name(stem, reserved) for stem in ["a", "A"] * 500]
    assert names[:4] == ["a", "A-2", "a-4", "A-5"] and len(set(map(str.lower, names))) == 1000
    assert reserved.lookups == 1000 and finder.new_name(os.pardir) == "..-2"
