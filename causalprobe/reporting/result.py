"""The base class of every tool's result."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from causalprobe.reporting.blocks import Block
from causalprobe.reporting.render import html, text


@dataclass(frozen=True, repr=False, eq=False)
class Result(ABC):
    """It reads well in a terminal and in a notebook."""

    notes: list[str] = field(default_factory=list, kw_only=True)  # what a reader must be told

    @property
    def warnings(self) -> list[str]:
        """The same list as `notes`."""
        return self.notes

    @abstractmethod
    def _blocks(self) -> Sequence[Block]: ...

    def __repr__(self) -> str:
        return text(self._blocks())

    def _repr_html_(self) -> str:
        return html(self._blocks())
