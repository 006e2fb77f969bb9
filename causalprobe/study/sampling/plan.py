"""From a user's settings to the items, the grid and the record that identifies a run."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from causalprobe.engine.language_model import LanguageModel
from causalprobe.errors import InputError
from causalprobe.hashing import digest
from causalprobe.prompts.agreement.metrics import Scorer
from causalprobe.prompts.agreement.stimuli import Stimulus
from causalprobe.prompts.agreement.verbs import verb_list
from causalprobe.prompts.released import tidied
from causalprobe.runs.folder import RUN_VERSION
from causalprobe.settings import Design
from causalprobe.study import arms
from causalprobe.study.arms.definitions import (
    CONES,
    TARGETED,
    Intervention,
    Points,
    as_intervention,
)
from causalprobe.study.arms.moves import Grid
from causalprobe.study.items import select_items
from causalprobe.study.samples.schema import MAX_CELLS, shard_schema
from causalprobe.study.sampling.assignment import assign_probes
from causalprobe.study.sampling.decoders import (
    Decoders,
    assign_folds,
    clean_nouns,
    fit_decoders,
    held_out_accuracy,
)
from causalprobe.study.sampling.lenders import Lenders, Taken
from causalprobe.study.sampling.probes import by_label
from causalprobe.study.sampling.sampler import Calibrated, Job
from causalprobe.subspaces.probes.cautions import caution, seen_caution
from causalprobe.subspaces.probes.probe import Probe

Custom = Intervention | Callable[[Points], Tensor]
CALIBRATION_ITEMS = 1200  # more would not sharpen a decoder of one bit, or a median


def _describe(arm: Intervention) -> dict[str, Any]:
    try:
        source = inspect.getsource(arm.move)
    except (OSError, TypeError):  # typed at a prompt, or not a plain function
        source = None
    radii = None if arm.radii is None else list(arm.radii)
    return {"name": arm.name, "radii": radii, "source": source and digest(source)}


def make_grid(design: Design, interventions: Sequence[Custom], version: int = RUN_VERSION) -> Grid:
    """`design` must be resolved. A run in a format before the third has no rivals."""
    rivals = arms.RIVALS if version >= 3 else ()
    targeted = [*TARGETED, *map(as_intervention, interventions)]
    names = [*arms.UNTARGETED, *rivals, *(arms.as_read(arm.name) for arm in targeted)]
    if taken := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two interventions are named {taken[0]}.")
    for name in design.arms or ():
        if name not in names:
            raise InputError(
                f"There is no arm {name!r}; --arms takes {', '.join(arm.name for arm in targeted)}."
            )
    targeted = [arm for arm in targeted if not design.arms or arm.name in design.arms]
    named = tuple(name for name in rivals if name in (design.arms or ()))
    if all(arm.name != arms.MATCH_SUBJECT for arm in targeted):
        if named:
            raise InputError(f"{named[0]} is a rival of match-subject, so --arms must name both.")
        rivals = ()
    settings = design.radii or 1, design.draws or 1, design.seed, design.match, design.cone_rate
    return Grid(targeted, *settings, rivals=named or rivals)


@dataclass(frozen=True)
class Calibration:
    """What the run's clean nouns give, by probe."""

    weights: np.ndarray  # the decoders', with a first axis for the probes
    scales: dict[str, float]
    accuracy: dict[str, float]  # held out, by the space that is decoded


class Plan:
    def __init__(
        self,
        design: Design,
        grid: Grid,
        stimuli: list[Iterable[Stimulus]],
        model: LanguageModel,
        probes: Sequence[Probe],
    ) -> None:
        self.probes = by_label(probes, model)
        self.spaces = {label: probe.subspace() for label, probe in self.probes.items()}
        # It shares its layer, its kind and whether it is a placebo with the others.
        self.first_probe = next(iter(self.probes.values()))
        self.model, self.layer, self.grid = model, self.first_probe.layer, grid
        self.changes: list[str] = []  # where the subspace or the items kept us from doing as asked
        if any(space.rank == 1 for space in self.spaces.values()):
            self._fit_a_line()
        self.design = replace(design, match=self.grid.match)
        items, self.dropped = select_items(stimuli, design.items, model)
        self.lenders = Lenders(items, design.seed)
        if not all(map(self.lenders.can_lend, items)):
            why = "some item has no others, in both numbers, that share no noun or template with it"
            self._leave_out(arms.BORROWING_RIVALS, why)
        if arms.MATCH_PCA in self.grid.rivals and any(x.components is None for x in probes):
            self.changes.append(
                "A probe does not hold the principal components of the vectors it was trained on, "
                "so match-pca uses those of this run's own clean tokens."
            )
        if (cells := len(items) * replace(self.grid, draws=1).rows_per_item) > MAX_CELLS:
            raise InputError(
                f"Items × arms come to {cells:,}, over the limit of {MAX_CELLS:,}; "
                "use fewer items or radii."
            )
        self.items = assign_probes(items, list(self.probes), design.seed)
        self.folds = assign_folds(items, design.seed)
        own_verbs = [item.verb for item in items]
        self.verbs = verb_list(model.tokenizer, design.verbs, own_verbs, design.values)

    def _leave_out(self, rivals: Sequence[str], why: str) -> None:
        if lost := [name for name in self.grid.rivals if name in rivals]:
            self.changes.append(f"Left out {', '.join(lost)}: {why}.")
            self.grid = replace(self.grid, rivals=[x for x in self.grid.rivals if x not in lost])

    def _fit_a_line(self) -> None:
        kept = [arm for arm in self.grid.targeted if arm not in CONES]
        self.changes.append(
            "The subspace has rank 1, where a mirrored control would be the targeted move itself, so "
            "each control is a random move outside it, of the same length in hidden space."
        )
        if cones := [arm.name for arm in self.grid.targeted if arm in CONES]:
            reason = f"Left out {' and '.join(cones)}: a cone needs a subspace of rank 2 or more."
            if not kept:
                raise InputError(f"{reason} No targeted arm remains; name another with --arms.")
            self.changes.append(reason)
        self.grid = replace(self.grid, targeted=kept, match="hidden")
        self._leave_out([arms.MATCH_RESIDUAL], "a line has no second direction")

    @property
    def warnings(self) -> list[str]:
        probes = self.probes.values()
        seen = (seen_caution(probe, self.design.stimuli) for probe in probes)
        cautions = (*map(caution, probes), *seen, self.model.caution, *self.changes)
        return list(dict.fromkeys(filter(None, cautions)))

    def identity(self, version: int) -> dict[str, Any]:
        """What must be equal for two commands to be the same run. Files count by their content."""
        design = asdict(self.design)
        hashes = [probe.sha256 for probe in self.probes.values()]
        targeted = self.grid.targeted
        papers = [arm.name for arm in targeted if arm in TARGETED]
        identity = {
            "model": self.model.fingerprint,
            "layer": self.layer,
            "probe": self.first_probe.sha256,
            "tree_distances": self.first_probe.tree_distances,
            "precision": self.model.precision,
            **({"start_token": bool(self.model.start)} if self.model.causal else {}),
            **{key: design[key] for key in ("radii", "draws", "seed", "match", "cone_rate")},
            "interventions": [_describe(arm) for arm in targeted if arm not in TARGETED],
            **({"arms": papers} if len(papers) < len(TARGETED) else {}),
            "items": len(self.items),
            "sentences": digest(
                [(i.dataset, tidied(i.name), i.twin.ids, i.verb_ids) for i in self.items]
            ),
            "verbs": digest(self.verbs.ids),
        }
        if version == 1 and len(hashes) == 1:  # that format had one probe and no template column
            return identity
        labels = digest([(tidied(item.template), item.probe) for item in self.items])
        identity |= {"probes": hashes, "labels": labels}
        if self.grid.rivals:
            components = [x.components for x in self.probes.values()]
            held = [None if x is None else digest(x.tobytes()) for x in components]
            identity |= {"rivals": self.grid.rivals, "components": held}
        return identity

    def _probe_record(self, probe: Probe) -> dict[str, Any]:
        return {
            "sha256": probe.sha256,
            "kind": probe.kind,
            "rank": self.spaces[probe.label].rank,
            "tree_distances": probe.tree_distances,
            "training": probe.training,
            "scores": {name: x for name, x in probe.scores.items() if np.isfinite(x)},
        }

    def description(self) -> dict[str, Any]:
        """The manifest's account of the run, for people and for the report."""
        settings, calibration = asdict(self.design), self.calibration
        for key in ("lexicon", "stimuli", "verbs"):
            settings[key] = settings[key] and Path(settings[key]).name
        return {
            "settings": settings | {"layer": self.layer},
            "probe": self._probe_record(self.first_probe),
            "probes": [{"label": x.label} | self._probe_record(x) for x in self.probes.values()],
            "placebo": self.first_probe.placebo,
            "warnings": self.warnings,
            "verbs": {"source": self.verbs.source, "count": len(self.verbs.ids)},
            "items": len(self.items),
            "dropped": len(self.dropped),
            "radius_scale": calibration.scales[self.first_probe.label],
            "radius_scales": calibration.scales,
            "decoder_accuracy": calibration.accuracy,
        }

    def _decoders(self, weights: np.ndarray) -> dict[str, Decoders]:
        return {x: Decoders(own, self.folds) for x, own in zip(self.probes, weights, strict=True)}

    @cached_property
    def calibration(self) -> Calibration:
        """Every probe is calibrated on all the nouns, not only on those of its own items."""
        items, spaces = self.items[:CALIBRATION_ITEMS], list(self.spaces.values())
        nouns = clean_nouns(self.model, items, self.layer)
        weights = fit_decoders(items, nouns, self.folds, spaces, self.design.seed)
        s, _, d, _ = nouns.unbind(1)
        scales = dict.fromkeys(self.spaces, 1.0)
        if not self.first_probe.tree_distances:
            for label, space in self.spaces.items():
                scales[label] = float(np.median(space.project(s - d).square().sum(1).numpy()))
        accuracy = held_out_accuracy(self._decoders(weights), items, nouns)
        return Calibration(weights, scales, accuracy)

    def for_rivals(self) -> Taken:
        """The run's own components are found only for probes that hold none."""
        bare = [self.spaces[x.label].rank for x in self.probes.values() if x.components is None]
        return self.lenders.take(self.model, self.layer, max(bare, default=0))

    def job(
        self,
        weights: np.ndarray,
        scales: Mapping[str, float],
        taken: Taken | None = None,
        version: int = RUN_VERSION,
    ) -> Job:
        """From the decoders, scales and vectors that a run stored. Only rivals need `taken`."""
        probes, lend = {}, None
        for label, decoders in self._decoders(weights).items():
            components = self.probes[label].components
            if components is None and taken:
                components = taken.components
            probes[label] = Calibrated(self.spaces[label], scales[label], decoders, components)
        if taken and set(self.grid.rivals) & set(arms.BORROWING_RIVALS):
            lend = partial(self.lenders.lend, nouns=taken.nouns)
        scorer = Scorer(self.verbs, (item.verb_ids for item in self.items))
        return Job(self.layer, self.grid, probes, scorer, shard_schema(version), lend)
