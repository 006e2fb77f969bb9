"""What a user asks of `patch`, checked before any model is loaded."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from torch import Tensor

from causalprobe.errors import InputError
from causalprobe.files.released import is_probe
from causalprobe.hashing import generator
from causalprobe.patching.settings import COMPONENTS, STRUCTURAL, TASK_ITEMS, WHOLE
from causalprobe.prompts.pairs import PromptPair, read_pairs
from causalprobe.prompts.released import tidied
from causalprobe.prompts.tasks import task_pairs
from causalprobe.settings import LEARNED, MAX_ITEMS, MAX_PROBES, TASKS, in_range, one_of
from causalprobe.subspaces.files import Given, read_subspace
from causalprobe.subspaces.probes.cautions import caution, placebo_caution
from causalprobe.subspaces.probes.probe import Probe, load_probe

ItemTable: TypeAlias = str | os.PathLike[str] | pd.DataFrame
Space: TypeAlias = str | os.PathLike[str] | Probe | np.ndarray | Tensor
METHODS = (WHOLE, *LEARNED, STRUCTURAL)
MAX_NEURONS = 10_000


@dataclass(frozen=True, kw_only=True, eq=False)
class PatchDesign:
    rows: list[PromptPair] | None  # the user's, or else a built-in `task`
    task: str | None
    items: int | None  # per dataset
    layers: Sequence[int]  # this and `regions` are empty for all
    regions: Sequence[str]
    pieces: str
    component: str
    mode: str
    methods: Sequence[str]  # the subspaces that have names of ours, besides the whole vector
    given: Sequence[Given]
    rank: int | None
    neurons: int | None
    probes: int | None
    treebank: str | Path | None
    clusters: Sequence[str]
    seed: int

    def __post_init__(self) -> None:
        if (self.rows is None) == (self.task is None):
            raise InputError(f"Give either a file of items or a --task ({', '.join(TASKS)}).")
        if self.task is not None:
            one_of("task", self.task, TASKS)
        one_of("choice of tokens", self.pieces, ("last", "all"))
        one_of("component", self.component, COMPONENTS)
        one_of("mode", self.mode, ("swap", "mean"))
        in_range("items", self.items, 1, MAX_ITEMS)
        in_range("rank", self.rank, 1, 8192)
        in_range("neurons", self.neurons, 1, MAX_NEURONS)
        in_range("probes", self.probes, 1, MAX_PROBES)
        in_range("seed", self.seed, 0, 2**32 - 1)
        if self.component in ("heads", "neurons") and (self.methods or self.given):
            raise InputError(
                f"{self.component.capitalize()} are patched whole; a subspace needs the component "
                "residual, attention or mlp."
            )
        structural = STRUCTURAL in self.methods
        if structural and self.component != "residual":
            raise InputError(
                "A structural probe reads the residual stream, and no other component."
            )
        for flag, value, applies, needs in (
            ("--rank", self.rank, "das" in self.methods, "--subspace das"),
            ("--neurons", self.neurons, self.component == "neurons", "--component neurons"),
            ("--probes", self.probes, structural, "--subspace structural"),
            ("--treebank", self.treebank, structural, "--subspace structural"),
        ):
            if value is not None and not applies:
                raise InputError(f"{flag} goes with {needs}.")

    @property
    def count(self) -> int | None:
        return self.items or (None if self.task is None else TASK_ITEMS)

    def pairs(self, causal: bool) -> Iterable[PromptPair]:
        """In the order in which a run takes them, which a file's own order does not affect."""
        if self.rows is None:
            return task_pairs(str(self.task), self.seed, causal=causal)
        rows = sorted(self.rows, key=lambda pair: (pair.dataset, tidied(pair.text), pair.text))
        return [rows[index] for index in generator(self.seed, "items").permutation(len(rows))]


def open_rows(table: ItemTable | None) -> list[PromptPair] | None:
    return None if table is None else read_pairs(table)


def listed_spaces(spaces: Space | Sequence[Space] | None) -> list[Space]:
    is_one = isinstance(spaces, str | os.PathLike | Probe | np.ndarray | Tensor)
    return [spaces] if is_one else list(spaces or ())  # type: ignore[list-item, arg-type]


def _of_probe(probe: Probe, name: str) -> Given:
    # Named as the results name it, so that the placebos of several layers share one warning.
    warning = placebo_caution(f"The probe “{name}”") if probe.placebo else caution(probe)
    return Given(name, probe.B, probe.write, probe.layer, "residual", probe.fingerprint, warning)


def _given(space: Space, place: int) -> Given:
    if isinstance(space, Probe):
        return _of_probe(space, "placebo" if space.placebo else "probe")
    if isinstance(space, Tensor):
        space = space.detach().cpu().double().numpy()
    if isinstance(space, np.ndarray):
        return Given(f"array-{place}", space)
    if not (path := Path(space)).exists():
        raise InputError(f"The subspace {space} is neither a file nor one of {', '.join(METHODS)}.")
    return _of_probe(load_probe(path), path.stem) if is_probe(path) else read_subspace(path)


def open_spaces(spaces: Sequence[Space]) -> tuple[list[str], list[Given]]:
    """The methods, and the subspaces that are given. Those of one name are for different layers."""
    named = [space for space in spaces if isinstance(space, str) and space in METHODS]
    others = (space for space in spaces if not (isinstance(space, str) and space in METHODS))
    given = [_given(space, place) for place, space in enumerate(others, start=1)]
    for space in given:
        layers = [other.layer for other in given if other.name == space.name]
        clash = len(layers) > 1 and (None in layers or layers.count(space.layer) > 1)
        if clash or space.name in (WHOLE, *named):
            raise InputError(
                f"Two subspaces are named {space.name}; give them as files of different names."
            )
    return [name for name in dict.fromkeys(named) if name != WHOLE], given
