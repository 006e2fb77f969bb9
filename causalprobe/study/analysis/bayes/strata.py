"""Items with crossed random effects, rotated so that the effects integrate out.

    y_i = μ_dataset(i) + Σ_f σ_f·u_f,level(i),   u ~ N(0, 1), with the item as the last f

Any unit combination q of the items has variance Σ_f σ_f²·‖Z_fᵀq‖², where Z_f marks f's levels. The
items are rotated into the datasets' means and the strata of an analysis of variance, whose sums of
squares are all that is kept. The strata are independent in a balanced design and taken so in others.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

ITEM = "item"
MOST_CELLS = 0.75  # for each item
MAX_LEVELS = 500  # enough to estimate a variance; the algebra is cubic in it


class Component(NamedTuple):
    factor: str
    codes: np.ndarray  # each item's level
    within_dataset: bool = False  # the part of a level's effect that differs between datasets


class Strata(NamedTuple):
    df: np.ndarray  # (strata,)
    squares: np.ndarray  # (strata, variables)
    loads: np.ndarray  # (strata, components): each σ²'s part in the expected mean square


def components(dataset: np.ndarray, factors: Mapping[str, np.ndarray]) -> list[Component]:
    """From the fewest levels to the most, ending with the item."""
    crossed = [Component(name, codes) for name, codes in factors.items()]
    for name, codes in factors.items():
        cells = np.unique(codes * (dataset.max() + 1) + dataset, return_inverse=True)[1]
        # Only the items that share a cell tell this part from the items' own.
        if len(np.unique(codes)) < cells.max() + 1 <= len(dataset) * MOST_CELLS:
            crossed.append(Component(name, cells, within_dataset=True))
    crossed.sort(key=lambda component: len(np.unique(component.codes)))
    return [*crossed, Component(ITEM, np.arange(len(dataset)))]


def _indicators(codes: np.ndarray) -> sparse.csr_array:
    levels = np.unique(codes, return_inverse=True)[1]
    return sparse.csr_array((np.ones(len(levels)), (np.arange(len(levels)), levels)))


def _manageable(factors: Sequence[np.ndarray], items: int) -> np.ndarray:
    """The items of each factor's commonest levels."""
    kept = np.ones(items, bool)
    for codes in factors:
        counts = np.bincount(codes[kept])
        ties = np.random.default_rng(0).random(len(counts))
        kept &= np.isin(codes, np.argsort(counts + ties)[-MAX_LEVELS:])
    return kept


def strata(y: np.ndarray, dataset: np.ndarray, factors: Sequence[np.ndarray]) -> Strata:
    """A stratum for what each factor adds to the datasets and the earlier factors, and the rest.

    `y` is (items, variables). This is a block Cholesky factorisation of [X Z]ᵀ[X Z y].
    """
    kept = _manageable(factors, len(y))
    y, blocks = y[kept], [_indicators(codes[kept]) for codes in (dataset, *factors)]
    design = sparse.hstack(blocks, format="csr")
    ends = np.cumsum([block.shape[1] for block in blocks])
    left = np.hstack([(design.T @ design).toarray(), design.T @ y])
    df, squares, loads = [], [], []
    for start, end in zip([0, *ends], ends, strict=False):
        values, vectors = np.linalg.eigh(left[start:end, start:end])
        new = values > 1e-9 * len(y)
        coordinates = (vectors[:, new] / np.sqrt(values[new])).T @ left[start:end]
        left[end:] -= coordinates[:, end : ends[-1]].T @ coordinates
        *of_blocks, of_y = np.split((coordinates**2).sum(0), ends)
        df.append(int(new.sum()))
        squares.append(of_y)
        loads.append([*(block.sum() / max(df[-1], 1) for block in of_blocks[1:]), 1.0])
    df.append(len(y) - sum(df))
    squares.append(np.maximum((y**2).sum(0) - sum(squares), 0) * (df[-1] > 0))
    loads.append([0.0] * len(factors) + [1.0])
    return Strata(np.array(df[1:], float), np.array(squares[1:]), np.array(loads[1:]))


def covariances_of_means(dataset: np.ndarray, factors: Sequence[np.ndarray]) -> np.ndarray:
    """(components, datasets, datasets), for σ = 1. Datasets covary through the levels they share."""
    members = _indicators(dataset)
    sizes = members.sum(0)
    shares = [sparse.diags_array(1 / sizes) @ members.T @ _indicators(codes) for codes in factors]
    return np.array([*((share @ share.T).toarray() for share in shares), np.diag(1 / sizes)])


def unshared(covariances: np.ndarray) -> np.ndarray:
    """(datasets, components): the variance of each mean, less what is common to all of them."""
    count = covariances.shape[1]
    common = (covariances.sum((1, 2)) - np.einsum("fkk->f", covariances)) / max(count**2 - count, 1)
    return np.maximum(np.einsum("fkk->kf", covariances) - common, 0)
