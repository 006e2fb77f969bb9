"""A sentence with two answers, its clean pass, and the edits that branch off from that pass."""

from dataclasses import dataclass, field

from torch import Tensor


@dataclass(frozen=True)
class Prompt:
    ids: tuple[int, ...]  # masked at the answer, or cut off before it
    readout: int
    answers: tuple[int, int]  # log-odds are of the second against the first
    regions: dict[str, tuple[int, ...]] = field(default_factory=dict)  # their positions


@dataclass(frozen=True, eq=False)
class Trace:
    """A clean pass. Both dicts are by layer; a sublayer has the number of the block that holds it."""

    prompt: Prompt
    log_odds: float
    hidden: dict[int, Tensor]  # the residual stream, (T, W)
    activations: dict[int, Tensor]  # the component that is patched, (T, D)


@dataclass(frozen=True, eq=False)
class Edit:
    """One pass, in which `vectors` (P, d) replace d of the component's units at P positions."""

    trace: Trace
    layer: int
    positions: tuple[int, ...]
    vectors: Tensor
    units: slice = field(default_factory=lambda: slice(None))

    def applied_to(self, clean: Tensor) -> Tensor:
        """(T, D) -> a patched copy."""
        x = clean.clone()
        x[list(self.positions), self.units] = self.vectors.to(x.dtype)
        return x

    @property
    def stream(self) -> Tensor:
        """For an edit of the residual stream: its layer once it is made, (T, W)."""
        return self.applied_to(self.trace.hidden[self.layer])
