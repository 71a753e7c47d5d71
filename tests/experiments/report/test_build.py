"""The report that is built from the experiments' tables."""

import re
import shutil

import pandas as pd
import pytest

from gnn_numba.experiments.report.build import LINKED_PAGES, build
from tests.support import ROOT


def published(name):
    return pd.read_csv(ROOT / "reports" / f"{name}.csv")


@pytest.mark.slow
def test_the_published_report_is_what_its_csv_files_give(tmp_path):
    for path in (ROOT / "reports").glob("*.csv"):
        shutil.copy(path, tmp_path)
    assert build(tmp_path).equals(published("claims")) and set(published("environment")["mode"]) == {"full"}
    sources = []
    for name in ("report", *LINKED_PAGES):
        assert (tmp_path / f"{name}.md").read_text() == (ROOT / "reports" / f"{name}.md").read_text()
        page = (tmp_path / f"{name}.html").read_text()
        sources += re.findall(r'src="(.{5})', page)
        for file, anchor in re.findall(r'href="([^"#]+)#?([^"]*)"', page):
            assert (tmp_path / file).exists() and not file.endswith(".md")
            assert not anchor or f'id="{anchor}"' in (tmp_path / file).read_text()
    assert set(sources) == {"data:"} and len(sources) == len(list((tmp_path / "figures").glob("*.png")))


def test_the_report_is_short_and_starts_with_table_5_2():
    text = (ROOT / "reports" / "report.md").read_text()
    assert len(re.sub(r"(?s)<details.*?</details>", "", text).split()) < 4000
    assert len(text.partition("| instruction |")[0].split()) < 120
