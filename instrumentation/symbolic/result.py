"""What `formula` returns for a model."""

from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from gnn_numba import Dataset, Graph

if TYPE_CHECKING:
    from .derivation import Derivation


class Formulas(dict[str, Any]):
    """A model's costs as SymPy expressions: one execution of each instruction, an "epoch" and a "prediction".

    `formula(model)` returns it, and `print` shows it with its symbols and assumptions. The expressions are written
    out, so padding is a `ceiling`. The printed forms abbreviate.

    Attributes:
        executions: how often each instruction runs in an epoch.
        symbols: the meaning of each symbol, abbreviations included.
        abbreviated: the expressions as they are printed.
        definitions: each abbreviation in terms of other symbols.
        assumptions: what a job must be like for the expressions to equal its counts.

    Examples:
        >>> from gnn_numba import GNN, Graph
        >>> from gnn_numba.instrumentation import formula
        >>> costs = formula(GNN(state_dim=4, schedule="table"))
        >>> costs.executions["adjoint"] * costs["adjoint"]
        E*it_b*s*(2*s + 1)
        >>> costs["adjoint"].subs(costs.sizes())
        36*E
        >>> cycle = Graph([[0, 1, 2], [1, 2, 0]], node_labels=[[1.0], [2.0], [3.0]])
        >>> costs["adjoint"].subs(costs.sizes_on(cycle, y=[1.0, 0.0, -1.0]))
        108
    """

    def __init__(self, derived: "Derivation") -> None:
        super().__init__({name: derived.written_out(cost) for name, cost in derived.costs.items()})
        self._derived = derived
        self.executions = derived.executions
        self.symbols = derived.meanings
        self.abbreviated = derived.costs
        self.definitions = derived.definitions
        self.assumptions = derived.assumptions

    def sizes(self) -> dict[Any, Any]:
        """The values that the model gives to symbols, for `subs`: s and the hidden units, and what its weights fix."""
        return self._derived.sizes_of_model()

    def sizes_on(
        self, graph: Graph | Dataset, y: ArrayLike | None = None, train: ArrayLike | None = None
    ) -> dict[Any, Any]:
        """The value of every symbol in a real job, for `subs`. A copy of the model runs once to find the steps.

        It warns if the graph breaks one of the assumptions.

        Args:
            graph: the graph, or the set of graphs.
            y: the targets of an epoch, as in `profile`. Without them, the job is a prediction.
            train: the supervised rows of `y`, as numbers or as a mask.
        """
        return self._derived.sizes_of_job(graph, y, train)

    def latex(self) -> str:
        """Tables of the costs and of their symbols, and the assumptions, to paste into a paper that loads booktabs."""
        from .listing import as_latex

        return as_latex(self._derived)

    def __str__(self) -> str:
        from .listing import as_text

        return as_text(self._derived)
