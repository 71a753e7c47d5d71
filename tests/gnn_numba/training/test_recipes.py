"""The settings that follow from the data."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

from gnn_numba import Graph
from gnn_numba.experiments import generators
from gnn_numba.training import recipes
from gnn_numba.training.recipes import Shape

LARGE = Shape(labels=3, rows=800, per_graph=True, classes=True, pieces=800)
LARGE_GRAPH = Shape(labels=3, rows=800, per_graph=False, classes=True)


def test_a_typed_setting_is_not_qualified_by_a_default():
    assert {"min_improvement", "decay_after"} <= recipes.suited(LARGE, {}).keys()
    assert not {"min_improvement", "decay_after"} & recipes.suited(LARGE, {"patience": 500, "weight_decay": 1}).keys()


def test_only_the_decay_follows_the_size_of_the_data():
    few, many = (recipes.suited(replace(LARGE, rows=rows, pieces=rows), {}) for rows in (100, 10**6))
    assert (few.pop("weight_decay"), many.pop("weight_decay")) == (0.3, 30) and few == many


@pytest.mark.parametrize("given", [{}, {"dropout": 0.3}, {"optimizer": "sgd"}, {"kind": "linear"}, {"patience": 9}])
@pytest.mark.parametrize("hops", [0, 40])
@pytest.mark.parametrize("shape", [LARGE, LARGE_GRAPH, replace(LARGE_GRAPH, labels=1000)])
def test_no_choice_cuts_a_loop_short_and_each_can_be_given_again(shape, hops, given):
    shape = replace(shape, hops=hops)
    candidates = recipes.candidates(shape, given)
    for each in candidates:
        options, _ = recipes.applied(each)
        assert options.solves_for_z and options.seeks_fixed_point
        assert recipes.applied(recipes.suited(shape, each)) == recipes.applied(each)


@pytest.mark.parametrize(("length", "tried"), [(10, False), (200, True)])
def test_long_chains_get_candidates_that_can_reach_their_ends(length, tried):
    graph, _ = generators.chains(length, False)
    shape = recipes.with_hops(Shape(2, 20, False, True), graph, np.ones(graph.num_nodes, bool))
    far = [each for each in recipes.candidates(shape, {}) if each.get("penalty_weight") == 0]
    assert bool(far) == tried


def test_the_hops_across_trees_are_their_diameters():
    trees = [nx.random_labeled_tree(size, seed=size) for size in (1, 2, 9, 40)]
    forest = nx.disjoint_union_all(trees)
    hops = recipes.hops_across(Graph(np.array(forest.edges).T, np.ones(len(forest))))
    assert hops.tolist() == [nx.diameter(tree) for tree in trees for _ in tree]
