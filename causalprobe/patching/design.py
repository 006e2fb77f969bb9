"""What a user asks of `patch`, checked before any model is loaded."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from torch import Tensor

from causalprobe.engine.sites import Site
from causalprobe.errors import InputError
from causalprobe.files.released import is_probe
from causalprobe.patching.settings import (
    DIRECTIONS,
    KINDS,
    NOISING,
    OUTPUT,
    STRUCTURAL,
    TESTED_NEURONS,
    WHOLE,
)
from causalprobe.prompts.items import ItemSource
from causalprobe.settings import LEARNED, MAX_PROBES, in_range, one_of
from causalprobe.subspaces.files import Given, Matrix, open_matrix, read_subspace
from causalprobe.subspaces.probes.cautions import caution, placebo_caution
from causalprobe.subspaces.probes.probe import Probe, load_probe

Space: TypeAlias = Matrix | Probe
METHODS = (WHOLE, *LEARNED, STRUCTURAL)
MAX_NEURONS = 10_000
MAX_WINDOW = 1000


@dataclass(frozen=True, kw_only=True, eq=False)
class PatchDesign:
    source: ItemSource
    sites: Sequence[Site]  # sorted; if there are any, `component` is the first one's
    layers: Sequence[int]  # this and `regions` are empty for all
    regions: Sequence[str]
    pieces: str
    component: str
    mode: str
    direction: str
    window: int
    to: Sequence[str]  # the receivers of a path
    methods: Sequence[str]  # the subspaces that have names of ours, besides the whole vector
    given: Sequence[Given]
    rank: int | None
    neurons: int | None
    probes: int | None
    treebank: str | Path | None
    clusters: Sequence[str]

    def __post_init__(self) -> None:
        one_of("choice of tokens", self.pieces, ("last", "all"))
        one_of("component", self.component, tuple(KINDS))
        one_of("mode", self.mode, ("swap", "mean"))
        one_of("direction", self.direction, tuple(DIRECTIONS))
        in_range("window", self.window, 1, MAX_WINDOW)
        in_range("rank", self.rank, 1, 8192)
        in_range("neurons", self.neurons, 1, MAX_NEURONS)
        in_range("probes", self.probes, 1, MAX_PROBES)
        self._check_sites()
        structural = STRUCTURAL in self.methods
        if structural and self.component != "residual":
            raise InputError(
                "A structural probe reads the residual stream, and no other component."
            )
        for flag, value, applies, needs in (
            ("--rank", self.rank, "das" in self.methods, "--subspace das"),
            ("--neurons", self.neurons, self.screened, "--component neurons"),
            ("--probes", self.probes, structural, "--subspace structural"),
            ("--treebank", self.treebank, structural, "--subspace structural"),
        ):
            if value is not None and not applies:
                raise InputError(f"{flag} goes with {needs}.")

    @property
    def learned(self) -> list[str]:
        return [name for name in self.methods if name in LEARNED]

    @property
    def screened(self) -> int | None:
        """How many neurons are chosen by a screen, if any are."""
        is_screened = self.component == "neurons" and not self.sites
        return (self.neurons or TESTED_NEURONS) if is_screened else None

    def _check_sites(self) -> None:
        kinds = {site.kind for site in self.sites} or {KINDS[self.component]}
        has_units, has_subspaces = kinds - {"resid", "attn", "mlp"}, self.methods or self.given
        if has_subspaces and (has_units or len(kinds) > 1):
            raise InputError(
                "Heads and neurons are patched whole; a subspace needs one component, of residual, "
                "attention and mlp."
            )
        if self.window > 1 and (has_units or has_subspaces or self.to):
            raise InputError("--window takes whole layers: no heads, neurons, subspace or --to.")
        if self.to and (has_subspaces or self.screened):
            raise InputError("--to takes no subspace, and neurons only by name, with --sites.")
        if self.mode == "mean" and self.direction != NOISING:
            raise InputError(f"--direction {self.direction} goes with --mode swap.")
        is_input = [name != OUTPUT and Site.parse(name).kind in ("q", "k", "v") for name in self.to]
        if not (all(is_input) or list(self.to) == [OUTPUT]):
            raise InputError(f"--to takes {OUTPUT} alone, or heads' inputs, as in L9H9.q,L9H6.k.")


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
    if isinstance(space, Tensor | np.ndarray):
        return open_matrix(space, f"array-{place}")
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
