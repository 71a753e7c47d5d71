"""The experiments, the report that they make, and the command line.

paper_costs/      the paper's analysis of cost
paper_learning/   the paper's learning experiments
ours/             our own experiments
report/           the report, from the experiments' CSV files alone
cli/              the command `gnn-numba`

`runner.py` lists the experiments, and says what one consists of.
"""

import os
import pkgutil

if "." in __name__:  # `python -m gnn_numba.experiments.NAME` finds an experiment in any of the folders
    __path__ += [os.path.join(__path__[0], folder) for folder in ("paper_costs", "paper_learning", "ours")]
else:  # an editable install shows this folder, which must not hide a user's of the same name
    __path__ = pkgutil.extend_path([], __name__)
