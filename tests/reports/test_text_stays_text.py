import base64
import csv
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from mmdet_smallobj.evaluation import protocols
from mmdet_smallobj.reports.errors_page import write_errors_page
from mmdet_smallobj.reports.table import Table
from tests.helpers import random_scenes

NAMES = ["<script>alert(1)</script>", "=1+1", "_$\\frac$ 车"]


def embedded(page, kind):
    return [base64.b64decode(x).decode() for x in re.findall(f'data:{kind};base64,([^"]*)', page)]


@pytest.mark.parametrize("detects", [True, False])
def test_names_on_the_page_in_its_plots_and_in_its_csv(tmp_path, scenes, detects):
    records, results = random_scenes(0)
    image = next(scenes.rglob("*.jpg"))
    records = [replace(record, name='"><img src=x>', image=image) for record in records]
    results = results if detects else [rows[:0] for rows in results]
    scores = protocols.score("coco", records, results, NAMES)
    write_errors_page(tmp_path / "a.html", "<i>", records, results, NAMES, "coco", scores)
    page = (tmp_path / "a.html").read_text()
    assert not re.search(r"<script|<i>|<img src=x|(src|href)=\"(?!data:)", page)
    assert "&lt;script&gt;" in page and "&lt;img src=x&gt;" in page
    for plot in embedded(page, r"image/svg\+xml"):
        assert set(NAMES) <= set(ElementTree.fromstring(plot).itertext())
    by_class = csv.reader(embedded(page, "text/csv")[-1].splitlines())
    assert {NAMES[0], "'=1+1", NAMES[2]} <= {row[0] for row in by_class}


def test_markdown_latex_and_csv():
    table = Table("", ["Row", "AP"], [["[a] | <b> & 5%_", -1.5], ["@x", "1 ± 2"]])
    assert r"| [a] \| \<b\> \& 5%\_ |" in table.as_markdown()
    assert r"{}[a] $|$ \ensuremath{<}b\ensuremath{>} \& 5\%\_ &" in table.as_latex()
    assert r"1 $\pm$ 2" in table.as_latex()
    assert table.as_csv().splitlines()[1:] == ["[a] | <b> & 5%_,-1.5", "'@x,1 ± 2"]
