"""From a user's settings to the items, the grid and the record that identifies a run."""

import hashlib
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from causalprobe import arms
from causalprobe.errors import InputError
from causalprobe.interventions.definitions import TARGETED, Intervention, Points, as_intervention
from causalprobe.interventions.moves import Grid
from causalprobe.models.masked_lm import MaskedLM
from causalprobe.progress import progress
from causalprobe.sampling.decoders import Decoders, assign_folds, fit_decoders, held_out_accuracy
from causalprobe.sampling.metrics import Scorer
from causalprobe.sampling.sampler import Job, clean_pass
from causalprobe.settings import Design
from causalprobe.stimuli.frames import Frame
from causalprobe.stimuli.items import Item, select_items
from causalprobe.stimuli.verbs import Verbs, verb_list
from causalprobe.store.layout import MAX_CELLS
from causalprobe.subspaces.probes.probe import Probe
from causalprobe.subspaces.subspace import Subspace

Custom = Intervention | Callable[[Points], Tensor]
DECODER_ITEMS = 1200  # more would not sharpen a decoder of one bit
SHARD_ROWS = (1000, 100_000)  # small enough that a kill loses little, large enough for a GPU
SHARDS = 1000


def _digest(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]


def _describe(arm: Intervention) -> dict[str, Any]:
    try:
        source = inspect.getsource(arm.move)
    except (OSError, TypeError):  # typed at a prompt, or not a plain function
        source = None
    radii = None if arm.radii is None else list(arm.radii)
    return {"name": arm.name, "radii": radii, "source": source and _digest(source)}


def make_grid(design: Design, interventions: Sequence[Custom]) -> Grid:
    """`design` must be resolved."""
    targeted = [*TARGETED, *map(as_intervention, interventions)]
    names = [*arms.UNTARGETED, *(arm.name for arm in targeted)]
    if taken := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two interventions are named {taken[0]}.")
    radii, draws = design.radii or 1, design.draws or 1
    return Grid(targeted, radii, draws, design.seed, design.match, design.cone_rate)


def check_layer(model: MaskedLM, layer: int) -> None:
    if not 0 <= layer < model.layers:
        raise InputError(
            "An intervention needs a block after it, so the layer must be 0 to "
            f"{model.layers - 1} for {model.name}, not {layer}."
        )


@dataclass(frozen=True)
class Plan:
    design: Design
    model: MaskedLM
    probe: Probe
    space: Subspace
    grid: Grid
    items: list[Item]
    dropped: pd.DataFrame
    verbs: Verbs

    @classmethod
    def of(
        cls,
        design: Design,
        grid: Grid,
        frames: list[Iterable[Frame]],
        model: MaskedLM,
        probe: Probe,
    ) -> "Plan":
        probe = probe.checked(model)
        check_layer(model, probe.layer)
        space = Subspace.of(probe.B)
        items, dropped = select_items(frames, design.items, model.tokenizer, model.max_pieces)
        if (cells := len(items) * replace(grid, draws=1).rows_per_item) > MAX_CELLS:
            raise InputError(
                f"Items × arms come to {cells:,}, over the limit of {MAX_CELLS:,}; "
                "use fewer items or radii."
            )
        verbs = verb_list(model.tokenizer, design.verbs, [item.verb for item in items])
        return cls(design, model, probe, space, grid, items, dropped, verbs)

    @property
    def items_per_shard(self) -> int:
        rows = np.clip(len(self.items) * self.grid.rows_per_item // SHARDS, *SHARD_ROWS)
        return max(1, int(rows) // self.grid.rows_per_item)

    def identity(self) -> dict[str, Any]:
        """What must be equal for two commands to be the same run. Files count by their content."""
        design = asdict(self.design)
        return {
            "model": self.model.fingerprint,
            "layer": self.probe.layer,
            "probe": self.probe.sha256,
            "tree_distances": self.probe.tree_distances,
            "precision": self.model.precision,
            **{key: design[key] for key in ("radii", "draws", "seed", "match", "cone_rate")},
            "interventions": [_describe(arm) for arm in self.grid.targeted[len(TARGETED) :]],
            "items": len(self.items),
            "sentences": _digest([(i.dataset, i.name, i.twin.ids, i.verb_ids) for i in self.items]),
            "verbs": _digest(self.verbs.ids),
        }

    def description(self, device: str) -> dict[str, Any]:
        """The manifest's account of the run, for people and for the report."""
        settings = asdict(self.design)
        for key in ("lexicon", "stimuli", "verbs"):
            settings[key] = settings[key] and Path(settings[key]).name
        model, probe = self.model, self.probe
        return {
            "settings": settings | {"layer": probe.layer},
            "model": {
                "name": model.name,
                "revision": model.revision,
                "path": "fast" if model.encoder.fast else "general",
                "device": device,
                "precision": model.precision,
            },
            "probe": {
                "sha256": probe.sha256,
                "kind": probe.kind,
                "rank": self.space.rank,
                "tree_distances": probe.tree_distances,
                "training": probe.training,
                "scores": {name: x for name, x in probe.scores.items() if np.isfinite(x)},
            },
            "verbs": {"source": self.verbs.source, "count": len(self.verbs.ids)},
            "items": len(self.items),
            "dropped": len(self.dropped),
        }

    def calibrate(self) -> tuple[Decoders, float, dict[str, float]]:
        """From the run's clean nouns: the decoders, the radii's scale and held-out accuracies."""
        items, vectors = self.items[:DECODER_ITEMS], []
        with progress("Reading clean nouns (items)", len(items)) as advance:
            for start in range(0, len(items), 200):
                part = clean_pass(self.model, items[start : start + 200], self.probe.layer)
                vectors += [torch.stack([c.s, c.subject_twin, c.d, c.twin]).cpu() for _, c in part]
                advance(len(part))
        nouns, seed = torch.stack(vectors), self.design.seed
        decoders = fit_decoders(items, nouns, assign_folds(self.items, seed), self.space, seed)
        s_to_d = self.space.project(nouns[:, 0] - nouns[:, 2]).square().sum(1)
        scale = 1.0 if self.probe.tree_distances else float(np.median(s_to_d.numpy()))
        return decoders, scale, held_out_accuracy(decoders, items, nouns)

    def job(self, weights: np.ndarray, scale: float) -> Job:
        return Job(
            self.probe.layer,
            replace(self.grid, scale=scale),
            self.space,
            Decoders(weights, assign_folds(self.items, self.design.seed)),
            Scorer(self.verbs, (item.verb_ids for item in self.items)),
        )
