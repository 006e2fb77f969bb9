"""The places in a model that can be read and edited. Blocks, heads and neurons count from 0."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from causalprobe.errors import InputError

KINDS = {
    "resid": "the residual stream after a block",
    "attn": "what attention's last matrix puts out",
    "mlp": "what the MLP puts out",
    "head": "the heads' outputs",
    "neuron": "the MLP's neurons",
    "q": "the heads' queries",
    "k": "the heads' keys",
    "v": "the heads' values",
    "pattern": "the heads' attention weights",
    "final": "what the output matrix is given",
}
_NAME = re.compile(r"L(\d+)(?:\.(resid|attn|mlp)|N(\d+)|H(\d+)(?:\.([qkv]))?)", re.ASCII)


@dataclass(frozen=True, order=True)
class Site:
    kind: str
    block: int  # the embeddings are the stream after block −1
    unit: int | None = None  # one head or neuron; None is all of the block's, side by side

    @classmethod
    def parse(cls, name: str) -> "Site":
        if name == "embed":
            return cls("resid", -1)
        if not (match := _NAME.fullmatch(name)):
            raise InputError(
                f"{name[:40]!r} is not a site; write embed, L9.resid, L9.attn, L9.mlp, L9N123, "
                "L9H6, or L9H6.q, .k or .v."
            )
        block, kind, neuron, head, part = match.groups()
        if kind:
            return cls(kind, int(block))
        return cls("neuron" if neuron else part or "head", int(block), int(neuron or head))

    def __str__(self) -> str:
        if self.block < 0:
            return "embed"
        if self.unit is None:
            return f"L{self.block}.{self.kind}"
        unit = {"neuron": f"N{self.unit}", "head": f"H{self.unit}"}
        return f"L{self.block}" + unit.get(self.kind, f"H{self.unit}.{self.kind}")

    @property
    def layer(self) -> int:
        """As tables count: 0 is the embeddings, and n is block n − 1."""
        return self.block + 1

    @property
    def whole(self) -> "Site":
        return replace(self, unit=None)

    @property
    def is_inside(self) -> bool:
        """Whether it lies within its block, and not after it."""
        return self.kind not in ("resid", "final")

    @property
    def depth(self) -> int:
        """How many blocks have finished when a pass gets here."""
        return self.block if self.is_inside else self.layer

    @property
    def spreads_at(self) -> int:
        """The first block in which other positions hear of an edit here."""
        return self.block if self.kind in ("k", "v") else self.layer


def site_list(names: str | Sequence[str] | None) -> list[str]:
    """From `a,b` or `["a", "b"]`, each once."""
    joined = names if isinstance(names, str) else ",".join(() if names is None else names)
    return list(dict.fromkeys(joined.replace(",", " ").split()))
