"""A probe and its file formats."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from causalprobe.arguments import checks_types
from causalprobe.engine.checkpoints import full_name
from causalprobe.engine.language_model import LanguageModel
from causalprobe.errors import InputError, first_line
from causalprobe.files.text import existing_file
from causalprobe.progress import note
from causalprobe.subspaces.files import (
    OF_TORCH,
    PROBE_VERSION,
    Arrays,
    check_matrix,
    holds_probe,
    opened,
    save_tensors,
    subspace_in,
)
from causalprobe.subspaces.subspace import Subspace

_DETAILS = ("fingerprint", "kind", "tree_distances", "training", "scores")


@checks_types
@dataclass(frozen=True, eq=False, repr=False)
class Probe:
    """A matrix B (rank, width) that reads layer `layer`, which is `hidden_states[layer]`.

    With `tree_distances`, ‖B(x − y)‖² is on the scale of edges in a parse tree. Without it, a
    run multiplies its radii by the median ‖s − d‖². `components` (rank, width) are the top principal
    components of the vectors that it was trained on, in order of variance.
    """

    B: "np.ndarray"  # quoted, so that a tensor or nested lists pass the check of types
    layer: int
    model: str | None = None
    fingerprint: str | None = None
    kind: str = "distance"
    tree_distances: bool = False
    training: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    file: Path | None = None  # that it was loaded from
    write: np.ndarray | None = None  # for an oblique subspace, the rows along which B's are changed
    components: np.ndarray | None = None  # None for a bare matrix, or a file of the first version

    def __post_init__(self) -> None:
        try:
            B = np.asarray(self.B)
        except (ValueError, TypeError, RuntimeError) as error:  # ragged, or on a GPU or a graph
            raise InputError(f"A probe is a matrix of numbers ({first_line(error)}).") from error
        check_matrix("The probe's matrix", B)
        B = np.ascontiguousarray(np.atleast_2d(B), dtype=np.float32)
        object.__setattr__(self, "B", B)
        if self.write is not None:
            write = np.atleast_2d(np.asarray(self.write, dtype=np.float32))
            write = write if write.shape == B.shape else write.T
            if write.shape != B.shape or not np.isfinite(write).all():
                raise InputError(f"write must hold finite numbers, in the shape {B.shape} of read.")
            object.__setattr__(self, "write", np.ascontiguousarray(write))
        if self.components is not None:
            object.__setattr__(self, "components", _top_components(self.components, *B.shape))

    def __repr__(self) -> str:
        scores = "".join(f", {name}={value:.3f}" for name, value in self.scores.items())
        kind = f"{self.kind} placebo" if self.placebo else self.kind
        kind += f", dropout={self.dropout:g}" if self.dropout else ""
        return f"Probe({kind}, {self.model}, layer={self.layer}, B={self.B.shape}{scores})"

    @property
    def sha256(self) -> str:
        """Without the components, so that a probe is the same one in a file of either version."""
        write = b"" if self.write is None else self.write.tobytes()
        return hashlib.sha256(self.B.tobytes() + write).hexdigest()

    def subspace(self) -> Subspace:
        return Subspace.of(self.B, None if self.write is None else self.write.T.astype(float))

    @property
    def label(self) -> str:
        """For the samples' `probe` column. The prefix keeps spreadsheets from reading a number."""
        return f"p-{self.sha256[:8]}"

    @property
    def placebo(self) -> bool:
        """Whether it learned a control task's meaningless trees."""
        return bool(self.training.get("control"))

    @property
    def dropout(self) -> float:
        """The share of its input's coordinates that were zeroed in training."""
        return self.training.get("dropout", 0.0)

    def mismatch(self, model: LanguageModel) -> str | None:
        """Why it is not for `model`. A fingerprint decides, since one name can stand for several."""
        if self.fingerprint is not None:
            return model.identity.mismatch(self.fingerprint)
        is_named = self.model is None or full_name(self.model) == model.name
        return None if is_named else "they differ in their names"

    def checked(self, model: LanguageModel) -> "Probe":
        """This probe with its rows as long as the model is wide, or the reason it does not fit."""
        if cause := self.mismatch(model):
            raise InputError(
                f"The probe was trained for {self.model or 'a model'}, which is not {model.name} as "
                f"loaded here ({cause}); give the --model and --revision that it was trained on, "
                "train one with `causalprobe probe train`, or give its bare matrix."
            )
        if model.width not in self.B.shape:
            raise InputError(
                f"The probe's matrix is {self.B.shape[0]} × {self.B.shape[1]}, "
                f"but {model.name} has vectors of width {model.width}."
            )
        return self if self.B.shape[1] == model.width else replace(self, B=self.B.T)

    def save(self, path: str | Path) -> None:
        metadata = {"format_version": str(PROBE_VERSION), "layer": str(self.layer)}
        metadata |= {"model": self.model} if self.model else {}
        metadata |= {name: json.dumps(getattr(self, name)) for name in _DETAILS}
        # Under other names, so that a release that knows only B cannot misread an oblique one.
        tensors = {"B": self.B} if self.write is None else {"read": self.B, "write": self.write}
        tensors |= {} if self.components is None else {"components": self.components}
        save_tensors(Path(path), {name: torch.tensor(x) for name, x in tensors.items()}, metadata)


def _top_components(components: np.ndarray, rank: int, width: int) -> np.ndarray:
    count = min(rank, width)
    top = np.ascontiguousarray(components, dtype=np.float32)[:count]
    if top.shape != (count, width) or not np.allclose(top @ top.T, np.eye(count), atol=1e-4):
        raise InputError(f"The probe's components must be {count} orthonormal rows of {width}.")
    return top


def _fields(path: Path, arrays: Arrays, metadata: dict[str, str]) -> dict[str, Any]:
    """From a file that `Probe.save` wrote, or else any subspace that `patch` takes or saves."""
    given = subspace_in(path, arrays, metadata)
    if given.component not in (None, "residual"):
        raise InputError(f"{path} is for the component {given.component}, not the residual stream.")
    known = {"B": given.read, "write": given.write, "fingerprint": given.fingerprint}
    if not holds_probe(arrays, metadata):
        return known | {"training": {"caution": given.caution} if given.caution else {}}
    known |= {"components": arrays.get("components"), "model": metadata.get("model")}
    return known | {name: json.loads(metadata[name]) for name in _DETAILS if name in metadata}


@checks_types
def load_probe(
    path: str | Path,
    *,
    layer: int | None = None,
    hewitt_layer: int | None = None,
    tree_distances: bool | None = None,
) -> Probe:
    """Open one of our probes, Hewitt's `predictor.params`, or any subspace that `patch` takes.

    If the file does not record its layer, give it as `layer`, or as `hewitt_layer`, the
    `model_layer` of a structural-probes config, which is one less.

    Example:
        load_probe("layer4.safetensors").B
    """
    path = existing_file(path, max_bytes=2**30)
    if hewitt_layer is not None:
        if layer not in (None, hewitt_layer + 1):
            raise InputError(f"Hewitt's layer {hewitt_layer} is {hewitt_layer + 1}, not {layer}.")
        layer = hewitt_layer + 1
    with opened(path, "probe") as (arrays, metadata):
        if metadata == OF_TORCH and "proj" in arrays:  # Hewitt's, which is (width, rank)
            known: dict[str, Any] = {"B": arrays["proj"].T, "tree_distances": True}
            if layer is not None and hewitt_layer is None:
                note(f"Reading {path.name} at layer {layer}: Hewitt's model_layer {layer - 1}.")
        else:
            known = _fields(path, arrays, metadata)
        own_layer = int(metadata["layer"]) if "layer" in metadata else layer
    if own_layer is None:
        raise InputError(
            f"{path} does not record its layer: give --layer N for the output of the N-th block, "
            "or --hewitt-layer with the model_layer of a structural-probes config (N − 1)."
        )
    if layer not in (None, own_layer):
        raise InputError(f"{path} is a probe for layer {own_layer}, not layer {layer}.")
    if tree_distances is not None:
        known["tree_distances"] = tree_distances
    return Probe(**known, layer=own_layer, file=path)
