"""The base class of every tool's result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from causalprobe.errors import InputError
from causalprobe.reporting.blocks import Block, Picture, Table, front
from causalprobe.reporting.latex import table_float
from causalprobe.reporting.render import html, text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """It reads well in a terminal and in a notebook."""

    notes: list[str] = field(default_factory=list, kw_only=True)  # what a reader must be told
    document: Sequence[Block] = field(default=(), kw_only=True)  # its report

    @property
    def warnings(self) -> list[str]:
        """The same list as `notes`."""
        return self.notes

    def _blocks(self) -> Sequence[Block]:
        """What it shows. The first picture and the first table are the main ones."""
        return front(self.document, self.notes)

    def summary(self) -> str:
        """The answer, the warnings and the main tables, as `print(result)` shows them."""
        return text(self._blocks())

    def plot(self) -> "Figure":
        """The main figure, as in `result.plot().savefig("figure.pdf")`."""
        from causalprobe.reporting.style import drawn  # matplotlib is slow to import

        for block in self._blocks():
            if isinstance(block, Picture):
                return drawn(block.draw)
        raise InputError("This result has no estimate to plot; its summary() says why.")

    def to_latex(self) -> str:
        """The main table, as a float that needs only booktabs."""
        for block in self._blocks():
            if isinstance(block, Table):
                return table_float(block)
        raise InputError("This result has no table; its summary() says why.")

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return html(self._blocks())
