import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxbeh.numerics.gauss_rule import gauss_rules


def test_many_even_points_give_legendres_rule():
    points = np.linspace(-1, 1, 200_001)[1::2]
    nodes, weights = gauss_rules(points, np.full(100_000, 2e-5), np.array([100_000]), 6)
    expected = np.polynomial.legendre.leggauss(6)
    np.testing.assert_allclose([nodes[0], weights[0]], expected, atol=1e-8)


@given(st.lists(st.lists(st.integers(0, 1000), min_size=1, max_size=40), min_size=1, max_size=4))
def test_polynomials_have_the_same_sum_in_each_set(sets):
    """Also where a set has ties, outliers or fewer points than nodes."""
    points = np.concatenate(sets) / 1000
    nodes, weights = gauss_rules(points, 1 + points, np.array([len(x) for x in sets]), 8)
    powers = np.arange(16)
    for each, at, weight in zip(sets, nodes, weights, strict=True):
        each = np.array(each) / 1000
        expected = (1 + each) @ each[:, None] ** powers
        np.testing.assert_allclose(weight @ at[:, None] ** powers, expected, atol=1e-9)
        assert each.min() <= at.min() and at.max() <= each.max() + 1e-12
