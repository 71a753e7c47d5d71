"""Exact interpolation."""

import math

from hypothesis import given
from hypothesis import strategies as st

from gnn_numba.instrumentation.symbolic.newton import interpolate

powers = st.tuples(*[st.integers(0, 2)] * 4)


@given(st.dictionaries(powers, st.integers(1, 10**20), max_size=5))
def test_a_polynomial_is_recovered_exactly(coefficients):
    def f(point):
        return sum(factor * math.prod(map(pow, point, exponents)) for exponents, factor in coefficients.items())

    far = (1000, 3, 77, 12345)
    assert interpolate(f, (4, 5, 6, 7), most_degree=8)(far) == f(far)


def test_a_degree_above_the_limit_gives_none():
    assert interpolate(lambda point: point[0] ** 4, (4,), most_degree=3) is None
    assert interpolate(lambda point: point[0] ** 3, (4,), most_degree=3)((100,)) == 10**6


def test_a_product_of_four_sizes_takes_48_points():
    points = set()

    def product(point):
        points.add(point)
        return math.prod(point)

    interpolate(product, (4, 4, 4, 4), most_degree=8)
    assert len(points) == 48
