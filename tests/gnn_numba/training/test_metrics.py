"""The scores, against scikit-learn's."""

import numpy as np
import pandas as pd
import pytest

from gnn_numba.training import metrics
from gnn_numba.training.targets import Head
from tests.support import require_extra


@pytest.mark.slow
def test_scores_agree_with_scikit_learn():
    require_extra("sklearn", "sklearn")
    from sklearn import metrics as theirs

    rng = np.random.default_rng(0)
    for count, width in ((2, 1), (4, 4)):
        y, outputs = rng.integers(count, size=200), rng.normal(size=(200, width)).round(1)
        head = Head(width, np.arange(count), False, "cross_entropy")
        found, chances, guess = metrics.scores(head, outputs, y), head.probabilities(outputs), head.decode(outputs)
        auc = theirs.roc_auc_score(y, chances[:, 1] if count == 2 else chances, multi_class="ovr")
        assert [found["macro_f1"], found["auc"]] == pytest.approx([theirs.f1_score(y, guess, average="macro"), auc])
        assert found["confusion"] == theirs.confusion_matrix(y, guess).tolist()
        assert pd.Series(found["recall"]).tolist() == pytest.approx(theirs.recall_score(y, guess, average=None))
    y, outputs = rng.normal(size=(2, 50, 2))
    expected = theirs.mean_squared_error(y, outputs) ** 0.5, theirs.mean_absolute_error(y, outputs)
    found = metrics.scores(Head(2, None, False, "squared"), outputs, y)
    assert list(found.values()) == pytest.approx([*expected, theirs.r2_score(y, outputs)])


def test_each_rows_error_over_several_targets():
    y = np.array([[3.0, 4.0], [0.0, 0.0], [np.nan, 2.0]])
    errors = metrics.errors_of_rows(Head(2, None, False, "squared"), np.zeros((3, 2)), np.ma.masked_invalid(y))
    assert errors.tolist() == pytest.approx([12.5**0.5, 0, 2])
