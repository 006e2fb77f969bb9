"""Splitting items so that those scored share no word or template with those learned from.

Factors cross, so folds cannot be dealt out one factor at a time without leaving little to learn
from. Instead a fold grows by the items that cost it the fewest training items.
"""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

ENOUGH = 100  # training items; more would sharpen a subspace less than further folds would cost
Keys = Sequence[Collection[Hashable]]  # of each item


@dataclass(frozen=True)
class Fold:
    scored: np.ndarray  # indices of items
    training: np.ndarray


def _incidence(keys: Keys, bars: Keys) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Each (items, keys)."""
    codes: dict[Hashable, int] = {}
    both = [*keys, *bars]
    columns = [codes.setdefault(key, len(codes)) for own in both for key in own]
    rows = np.repeat(np.arange(len(both)), [len(own) for own in both])
    matrix = sparse.csr_array((np.ones(len(rows)), (rows, columns)))
    return matrix[: len(keys)], matrix[len(keys) :]


def _growing(
    has: sparse.csr_array, bars: sparse.csr_array, waiting: np.ndarray, pool: np.ndarray
) -> Iterator[Fold]:
    """Ever larger folds of the `waiting` items, each with the part of `pool` that it leaves."""
    barred, scored = np.zeros(has.shape[1]), np.zeros_like(waiting)
    training = pool
    while (rest := waiting & ~scored).any():
        cost = bars @ ((1 - barred) * (has.T @ training))
        cheapest = np.where(rest, cost, np.inf).argmin()
        scored = scored | (rest & (cost <= 0))
        scored[cheapest] = True
        barred = (bars.T @ scored > 0).astype(float)
        scored |= waiting & (bars @ (1 - barred) == 0)
        training = pool & (has @ barred == 0)
        yield Fold(np.flatnonzero(scored), np.flatnonzero(training))


def cross_folds(keys: Keys, bars: Keys, pool: np.ndarray) -> list[Fold]:
    """Each item in one fold, whose training items, from `pool`, have no key that the fold `bars`.

    A fold keeps a third of the pool as training items, or half of what its first item leaves if that is
    less. Every item must bar at least one of its own keys.
    """
    incidence, waiting, folds = _incidence(keys, bars), np.ones(len(keys), bool), []
    while waiting.any():
        stages = _growing(*incidence, waiting, pool)
        fold = next(stages)
        least = min(ENOUGH, pool.sum() / 3, len(fold.training) / 2)
        for larger in stages:
            if len(larger.training) < least or not len(fold.training):
                break
            fold = larger
        folds.append(fold)
        waiting[fold.scored] = False
    return folds


def halves(keys: Keys, bars: Keys) -> Fold:
    """A part to score and one with no key that it `bars`, the smaller as large as it can be made."""
    everything = np.ones(len(keys), bool)
    stages = _growing(*_incidence(keys, bars), everything, everything)
    best = next(stages)
    for fold in stages:
        if len(fold.training) <= min(len(best.scored), len(best.training)):
            break
        best = fold
    return best
