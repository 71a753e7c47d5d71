"""How verdicts combine."""

from gnn_numba.experiments.report import verdicts
from gnn_numba.experiments.report.verdicts import FAILS, HOLDS, INCONCLUSIVE


def test_one_counter_example_decides():
    assert [verdicts.every(each) for each in ([HOLDS, INCONCLUSIVE, FAILS], [HOLDS, INCONCLUSIVE], [])] == [
        FAILS,
        INCONCLUSIVE,
        INCONCLUSIVE,
    ]
