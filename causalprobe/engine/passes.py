"""What the engine is asked to run: prompts, edits and reads, as arrays.

Each edit and read has entries, one for each element of `passes`, `positions` and `units`, which
are broadcast together as in NumPy. A negative position counts from the prompt's end.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from causalprobe.engine.sites import Site


class Projection(Protocol):
    """A `Subspace`, or anything else with its two matrices."""

    @property
    def read(self) -> Tensor: ...  # (rank, d)

    @property
    def write(self) -> Tensor: ...  # (d, rank)


@dataclass(frozen=True, eq=False)
class AtSite:
    site: Site
    passes: ArrayLike
    positions: ArrayLike
    _: KW_ONLY
    units: ArrayLike | None = None  # each entry's head or neuron, in place of the site's own


@dataclass(frozen=True, eq=False)
class Edit(AtSite):
    """No two entries of one edit may name the same place. Edits of one site are made in order."""

    values: Tensor | None = None  # (..., d), broadcast over the entries
    _: KW_ONLY
    rows: ArrayLike | None = None  # if given, `values` is a table (k, d), and each entry's row
    subspace: Projection | None = None  # the change is projected onto it

    def change(self, x: Tensor, values: Tensor) -> Tensor:
        raise NotImplementedError

    def applied_to(self, x: Tensor, values: Tensor) -> Tensor:
        change = self.change(x, values)
        if self.subspace is not None:
            change = change @ self.subspace.read.to(x).T @ self.subspace.write.to(x).T
        return x + change


class Replace(Edit):
    def change(self, x: Tensor, values: Tensor) -> Tensor:
        return values - x

    def applied_to(self, x: Tensor, values: Tensor) -> Tensor:
        return values if self.subspace is None else super().applied_to(x, values)


class Add(Edit):
    def change(self, x: Tensor, values: Tensor) -> Tensor:
        return values


class ProjectOut(Edit):
    """It takes no values. With no subspace, the whole vector becomes 0."""

    def change(self, x: Tensor, values: Tensor) -> Tensor:
        return -x


class Activations(AtSite):
    """(..., d), after the site's edits.

    A "pattern" is (..., heads, T), or (..., T) for one head: the weights with which the position
    attends to each token, and 0 from the prompt's end to the longest prompt's.
    """


class Gradients(AtSite):
    """(..., d): the slope, along the site's activations, of the sum of all that `Logits` give."""


@dataclass(frozen=True, eq=False)
class Logits:
    """(..., K): the model's output at a position. A causal model's is of the token after it."""

    passes: ArrayLike
    positions: ArrayLike
    tokens: ArrayLike | None = None  # (..., K), broadcast over the entries; None is every token
    _: KW_ONLY
    # From some entries' (m, K) and their flat indices (m,) to what is kept of them, (m, ...).
    reduce: Callable[[Tensor, np.ndarray], Tensor] | None = None


class LogProbs(Logits):
    """Normalised over the whole vocabulary."""


Read = Activations | Gradients | Logits


@dataclass(frozen=True, eq=False)
class Passes:
    prompts: Sequence[Sequence[int]]  # token ids, of any lengths
    _: KW_ONLY
    reads: Sequence[Read]
    edits: Sequence[Edit] = ()
    prompt: ArrayLike | None = None  # each pass's index in `prompts`; by default one pass each


def every_token(prompts: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    """The passes and positions of all tokens, where each prompt has one pass."""
    lengths = np.array([len(ids) for ids in prompts])
    return np.nonzero(np.arange(lengths.max()) < lengths[:, None])  # type: ignore[return-value]
