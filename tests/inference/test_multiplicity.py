"""Holm's and Benjamini–Hochberg's corrections, against values worked out by hand."""

from math import nan

import pytest

from causalprobe.inference.multiplicity import adjust, holm


@pytest.mark.parametrize(
    ("p", "adjusted"),
    [
        ([0.04, 0.01, 0.015], [0.04, 0.03, 0.03]),
        ([0.6, 0.7], [1, 1]),
        ([nan, 0.04, 0.01], [nan, 0.04, 0.02]),
        ([], []),
    ],
)
def test_holm_steps_down_keeps_the_order_and_counts_only_tests(p, adjusted):
    assert holm(p) == pytest.approx(adjusted, nan_ok=True)


def test_primary_tests_get_holm_and_the_rest_benjamini_hochberg():
    p = [0.02, 0.03, nan]
    adjusted = adjust(p + p, [True] * 3 + [False] * 3)
    assert adjusted == pytest.approx([0.04, 0.04, nan, 0.03, 0.03, nan], nan_ok=True)
