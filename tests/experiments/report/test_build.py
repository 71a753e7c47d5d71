"""The report that is built from the experiments' tables."""

import re
import shutil

import pandas as pd
import pytest

from gnn_numba.experiments.report.build import build
from tests.support import ROOT


def published(name):
    return pd.read_csv(ROOT / "reports" / f"{name}.csv")


@pytest.mark.slow
def test_the_published_report_is_what_its_csv_files_give(tmp_path):
    for path in (ROOT / "reports").glob("*.csv"):
        shutil.copy(path, tmp_path)
    assert build(tmp_path).equals(published("claims")) and set(published("environment")["mode"]) == {"full"}
    assert (tmp_path / "report.md").read_text() == (ROOT / "reports" / "report.md").read_text()
    sources = re.findall(r'src="(.{5})', (tmp_path / "report.html").read_text())
    assert set(sources) == {"data:"} and len(sources) == len(list((tmp_path / "figures").glob("*.png")))
