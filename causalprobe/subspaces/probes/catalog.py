"""Finding the probe for a model and layer: shipped, cached, or trained now."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from causalprobe.errors import InputError
from causalprobe.files.text import existing_file
from causalprobe.files.writing import sha256
from causalprobe.models.masked_lm import MaskedLM
from causalprobe.progress import note
from causalprobe.settings import RESOURCES
from causalprobe.subspaces.probes.probe import Probe, load_probe
from causalprobe.subspaces.probes.training import train_probes

SHIPPED = RESOURCES / "bert-base-cased-layer7.safetensors"


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("CAUSALPROBE_CACHE") or home / "causalprobe")


def cache_path(model: MaskedLM, layer: int, treebank_hash: str) -> Path:
    return cache_folder() / f"{model.fingerprint}-layer{layer}-{treebank_hash[:16]}.safetensors"


def _stored(model: MaskedLM, layer: int, treebank_hash: str | None) -> Probe | None:
    shipped = load_probe(SHIPPED)
    same_data = treebank_hash in (None, shipped.training["sha256"])
    if shipped.layer == layer and same_data and shipped.is_for(model):
        return shipped
    pattern = cache_path(model, layer, treebank_hash or "*")
    found = sorted(pattern.parent.glob(pattern.name))
    if len(found) > 1:
        raise InputError(
            f"{pattern.parent} holds probes for layer {layer} of {model.name} from "
            f"{len(found)} treebanks; choose one with --treebank or --probe."
        )
    return load_probe(found[0]) if found else None


def find_probes(
    model: MaskedLM, layers: Sequence[int], treebank: str | Path | None
) -> dict[int, Probe]:
    """A distance probe for each layer. Those missing are trained in one pass, and cached."""
    treebank_hash = None if treebank is None else sha256(existing_file(treebank))
    probes = {layer: probe for layer in layers if (probe := _stored(model, layer, treebank_hash))}
    missing = [layer for layer in layers if layer not in probes]
    if not missing:
        return probes
    if treebank is None:
        raise InputError(
            f"There is no probe for layer {missing[0]} of {model.name}: add --treebank "
            f"FILE.conllu to train one, as in `causalprobe run --model {shlex.quote(model.name)} "
            f"--layer {missing[0]} --treebank en_ewt-ud-train.conllu`."
        )
    note(f"Training probes for layers {missing} of {model.name} on {Path(treebank).name}.")
    for probe in train_probes(
        treebank, layers=missing, model=model, rank=min(128, model.width // 2)
    ):
        path = cache_path(model, probe.layer, probe.training["sha256"])
        probe.save(path)
        note(f"Layer {probe.layer}: held-out UUAS {probe.scores['uuas']:.3f}; cached as {path}.")
        probes[probe.layer] = probe
    return probes
