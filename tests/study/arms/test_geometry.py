"""Properties of the moves, for random subspaces and vectors."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st
from scipy import stats

import causalprobe as cp
from causalprobe.study.arms.definitions import TARGETED
from causalprobe.study.arms.geometry import distances
from causalprobe.study.arms.moves import Clean, Grid, mirrored_draws
from causalprobe.subspaces.subspace import Subspace

WIDTH = 24
seeded = settings(derandomize=True, deadline=None, max_examples=20, database=None)
cases = given(st.integers(0, 10**6), st.integers(2, 20), st.sampled_from(["subspace", "hidden"]))


def moved(seed, rank, match):
    """The second of two items."""
    rng = np.random.default_rng(seed)
    B = rng.normal(size=(rank + 3, rank)) @ rng.normal(size=(rank, WIDTH))  # of deficient rank
    clean = Clean(*torch.from_numpy(rng.normal(size=(5, 2, 1, WIDTH))))
    grid = Grid(TARGETED, 4, 4, seed, match, 5.0)
    moves = {
        (m.intervention, m.control): replace(m, shift=m.shift[1], swap=m.swap[1, 0])
        for m in grid.moves([("w", "z"), ("x", "y")], clean, Subspace.of(B))
    }
    assert 2 * sum(len(m.draw) for m in moves.values()) == grid.rows_per_item
    return torch.from_numpy(B), Clean(*(x[1, 0] for x in clean)), moves


def same(a, b):
    np.testing.assert_allclose(
        *np.broadcast_arrays(np.asarray(a), np.asarray(b)), atol=1e-7, rtol=1e-7
    )


@seeded
@cases
def test_each_arm_lands_where_the_paper_says(seed, rank, match):
    B, clean, moves = moved(seed, rank, match)
    s, v, d = (B @ x for x in (clean.s, clean.v, clean.d))

    def at(name):
        m = moves[name, False]
        return m.radius, {
            key[5:]: x.numpy() for key, x in distances(s, v, d, d + m.shift @ B.T).items()
        }

    for name, distance in (
        ("baseline", "dp_d"),
        ("verb-spherical", "dp_v"),
        ("subject-spherical", "dp_s"),
    ):
        radius, found = at(name)
        same(found[distance], radius)
    same(at("match-subject")[1]["dp_s"], 0)
    for name, p in (("subject-verb-conical", "ps"), ("distractor-verb-conical", "pd")):
        radius, found = at(name)
        same(found[f"{p}_v"], radius)
        k = mirrored_draws([(seed, "x", "y", name, False)], radius[::4], 4, rank, 5.0)[1].ravel()
        same(found[f"dp_{p}"], k * np.abs(radius))
        same(found["dp_v"], found[f"dp_{p}"] + np.abs(found[f"{p}_v"]))


@seeded
@cases
def test_moves_stay_inside_the_subspace_and_swaps_outside(seed, rank, match):
    B, clean, moves = moved(seed, rank, match)
    inside = torch.linalg.pinv(B, rtol=1e-9) @ B
    for (name, _), m in moves.items():
        same(m.shift @ m.swap, 0)
        if "random" not in name:
            same(m.shift @ inside, m.shift)
            same(m.swap, (clean.twin - clean.d) @ (torch.eye(WIDTH) - inside))
    for name in ("swap-subspace", "swap-random"):
        same(clean.d + moves[name, False].shift[0] + moves[name, False].swap, clean.twin)
    same(moves["match-random", False].shift.norm(), moves["match-subject", False].shift[0].norm())


@seeded
@cases
def test_a_control_goes_exactly_as_far_in_another_direction(seed, rank, match):
    B, _, moves = moved(seed, rank, match)
    view = B.T if match == "subspace" else torch.eye(WIDTH, dtype=B.dtype)
    for arm in TARGETED:
        own, control = (moves[arm.name, c].shift @ view for c in (False, True))
        same(own.norm(dim=1), control.norm(dim=1))
        assert not torch.allclose(own, control)
    same(moves["baseline", False].shift[::2], -moves["baseline", False].shift[1::2])


def test_draws_have_the_stated_distributions():
    S, k = (x[0, ::2] for x in mirrored_draws([("key",)], [1.0], 8000, 3, 5.0))
    assert (
        stats.kstest(S[:, 0], stats.uniform(-1, 2).cdf).pvalue > 0.01
    )  # Archimedes' hat-box theorem
    assert stats.kstest(k[:, 0], stats.expon(scale=1 / 5).cdf).pvalue > 0.01 and k.max() == 1


def test_a_subspace_that_leaves_no_room_is_refused():
    with pytest.raises(cp.InputError, match="full rank"):
        Subspace.of(np.eye(6))
