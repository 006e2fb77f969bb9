"""What a set of minimal pairs repeats, and so what its intervals must be clustered on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalprobe.errors import InputError
from causalprobe.files.header import column_name
from causalprobe.files.levels import EMPTY, Levels
from causalprobe.inference.families import FEW_LEVELS
from causalprobe.prompts.agreement import LEMMAS

SHARED_WORDS = ("opening", "contrast")
DESIGN = ("uid", "suite", "template")  # BLiMP's paradigm, SyntaxGym's, and our template


def _column(pairs: pd.DataFrame, name: str) -> pd.Series | None:
    titles = [title for title in pairs if column_name(title) == name]
    return pairs[titles[0]].astype("string").fillna("") if titles else None


def _is_filled(pairs: pd.DataFrame, name: str) -> bool:
    column = _column(pairs, name)
    return column is not None and bool((column != "").any())


@dataclass(frozen=True)
class PairFactors:
    names: tuple[str, ...] = ()
    by_user: bool = False

    @classmethod
    def named(cls, pairs: pd.DataFrame, names: tuple[str, ...]) -> "PairFactors":
        for name in names:
            if not _is_filled(pairs, name):
                present = (title for title in pairs if _is_filled(pairs, column_name(title)))
                raise InputError(
                    f"The pairs have no column {name} to cluster on (they have: {', '.join(present)})."
                )
        return cls(names, by_user=True)

    def for_tests(self, pairs: pd.DataFrame, declared: Sequence[tuple[str, ...]]) -> "PairFactors":
        """These, with the lemmas and the paradigm; for pairs that name none, their shared words."""
        if self.by_user:
            return self
        has_lemmas = (pairs[list(LEMMAS)] != "").all(axis=1)
        is_bare = any(not (own or lemmas) for own, lemmas in zip(declared, has_lemmas, strict=True))
        known = [name for name in (*LEMMAS, "item", *DESIGN) if _is_filled(pairs, name)]
        return PairFactors(tuple(dict.fromkeys([*self.names, *known, *SHARED_WORDS * is_bare])))

    def codes(self, pairs: pd.DataFrame) -> dict[str, np.ndarray]:
        """A pair with an empty cell is a level of its own.

        A few paradigms or contrasts, such as is|are and has|have, are the whole of a design and no
        sample from more, so they are held fixed and left out here.
        """
        codes = {}
        for name in self.names:
            column = _column(pairs, name)
            assert column is not None
            levels = Levels().codes(list(column))
            levels = np.where(levels == EMPTY, -pairs["pair"].to_numpy(int), levels)
            may_be_fixed = not self.by_user and name in (*SHARED_WORDS, *DESIGN)
            if not may_be_fixed or column[column != ""].nunique() >= FEW_LEVELS:
                codes[name] = pd.factorize(levels)[0]
        return codes
