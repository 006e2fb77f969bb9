"""Finding the probes for a model and layer: shipped, cached, or trained now.

A layer's probes share a treebank and a recipe, and have the seeds 0, 1, 2, …
"""

import os
import shlex
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from causalprobe.engine.language_model import LanguageModel
from causalprobe.errors import InputError
from causalprobe.files.text import existing_file
from causalprobe.files.writing import sha256
from causalprobe.progress import note
from causalprobe.settings import DEFAULT_PROBES, RESOURCES
from causalprobe.subspaces.probes.probe import Probe, load_probe
from causalprobe.subspaces.probes.training import Training


def shipped_path(seed: int) -> Path:
    suffix = f"-seed{seed}" if seed else ""
    return RESOURCES / f"bert-base-cased-layer7{suffix}.safetensors"


SHIPPED = shipped_path(0)
SHIPPED_COMPONENTS = RESOURCES / "bert-base-cased-layer7-components.npy"


def shipped_probe(seed: int) -> Probe:
    """All were trained on the same vectors, so the package holds their components once."""
    return replace(load_probe(shipped_path(seed)), components=np.load(SHIPPED_COMPONENTS))


def cache_path(fingerprint: str, layer: int, treebank_hash: str, seed: int) -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("CAUSALPROBE_CACHE") or home / "causalprobe")
    folder = cache / f"seed-{seed}" if seed else cache
    return folder / f"{fingerprint}-layer{layer}-{treebank_hash[:16]}.safetensors"


def _cached(model: LanguageModel, layer: int, treebank_hash: str | None, seed: int) -> Probe | None:
    for fingerprint in model.identity.fingerprints:
        pattern = cache_path(fingerprint, layer, treebank_hash or "*", seed)
        if cached := sorted(pattern.parent.glob(pattern.name)):
            break
    if len(cached) > 1:
        raise InputError(
            f"{pattern.parent} holds probes for layer {layer} of {model.name} from "
            f"{len(cached)} treebanks; choose one with --treebank or --probe."
        )
    return load_probe(cached[0]).checked(model) if cached else None


def _stored(
    model: LanguageModel,
    layer: int,
    treebank_hash: str | None,
    seed: int,
    begun: Collection[str] = (),
) -> Probe | None:
    if shipped_path(seed).exists():
        shipped = shipped_probe(seed)
        same_data = treebank_hash in (None, shipped.training["sha256"])
        if shipped.layer == layer and same_data and not shipped.mismatch(model):
            # A run may have begun with a cached probe of a seed that has been shipped since.
            cached = _cached(model, layer, shipped.training["sha256"], seed) if begun else None
            return cached if cached and cached.sha256 in begun else shipped
    return _cached(model, layer, treebank_hash, seed)


def has_probe(model: LanguageModel, layer: int) -> bool:
    """Whether one is shipped or cached."""
    return _stored(model, layer, None, 0) is not None


def _without_training(
    model: LanguageModel, layer: int, count: int | None, begun: Collection[str]
) -> list[Probe]:
    first = _stored(model, layer, None, 0)
    if first is None:
        raise InputError(
            f"There is no probe for layer {layer} of {model.name}: add --treebank "
            f"FILE.conllu to train one, as in `causalprobe run --model {shlex.quote(model.name)} "
            f"--layer {layer} --treebank en_ewt-ud-train.conllu`."
        )
    wanted, treebank_hash = count or DEFAULT_PROBES, first.training["sha256"]
    others = (_stored(model, layer, treebank_hash, seed, begun) for seed in range(1, wanted))
    probes = [first, *filter(None, takewhile(bool, others))]
    if len(probes) < wanted:
        there = "is only one probe" if len(probes) == 1 else f"are only {len(probes)} probes"
        shortfall = (
            f"There {there} for layer {layer} of {model.name}, not {wanted}; "
            f"--treebank {shlex.quote(first.training['treebank'])} trains the others."
        )
        if count is not None:
            raise InputError(shortfall)
        note(shortfall)
    return probes


def find_probes(
    model: LanguageModel,
    counts: Mapping[int, int | None],
    treebank: str | Path | None,
    begun: Collection[str] = (),
) -> dict[int, list[Probe]]:
    """For each layer, its count of distance probes. Those missing are trained in one pass, and cached.

    A count of None is eight, or as many of the eight as are at hand if there is no treebank.
    `begun` holds the hashes of the probes with which a run that is being resumed began.
    """
    if treebank is None:
        return {
            layer: _without_training(model, layer, count, begun) for layer, count in counts.items()
        }
    treebank_hash = sha256(existing_file(treebank))
    probes: dict[int, list[Any]] = {}  # None until it is trained
    missing: dict[int, list[int]] = {}
    for layer, count in counts.items():
        seeds = range(count or DEFAULT_PROBES)
        probes[layer] = [_stored(model, layer, treebank_hash, seed, begun) for seed in seeds]
        if None in probes[layer]:
            missing[layer] = [seed for seed in seeds if probes[layer][seed] is None]
    if missing:
        note(
            f"Training probes for layers {list(missing)} of {model.name} on {Path(treebank).name}."
        )
        for probe in Training(treebank, rank=min(128, model.width // 2)).probes(model, missing):
            layer, seed = probe.layer, probe.training["seed"]
            path = cache_path(model.fingerprint, layer, treebank_hash, seed)
            probe.save(path)
            note(
                f"Layer {layer}, seed {seed}: held-out UUAS {probe.scores['uuas']:.3f}, against the "
                f"chain's {probe.scores['chain_uuas']:.3f}; cached as {path}."
            )
            probes[layer][seed] = probe
    return probes
