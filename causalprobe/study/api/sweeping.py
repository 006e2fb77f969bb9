"""`sweep`: the study at several layers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.arguments import checks_types
from causalprobe.engine.language_model import LanguageModel
from causalprobe.inference.estimates import Estimate
from causalprobe.inference.reasons import say
from causalprobe.reporting.phrases import coverage
from causalprobe.reporting.stored import Published, run_record
from causalprobe.runs.workers import open_workers
from causalprobe.settings import DEFAULT_MODEL, Design
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.evidence import Evidence, headline, scopes
from causalprobe.study.api.opening import open_samples
from causalprobe.study.items import check_templates
from causalprobe.study.report.sweep import COLUMNS, SWEEP
from causalprobe.study.samples.schema import FACTORS
from causalprobe.study.samples.source import Samples
from causalprobe.study.sampling.plan import Custom
from causalprobe.study.sampling.probes import ProbeChoice, Probes
from causalprobe.study.sampling.runner import Runner, destination
from causalprobe.subspaces.probes.cautions import caution
from causalprobe.subspaces.probes.probe import Probe

SWEEP_LAYERS = (2, 4, 6, 7, 8, 10)


@dataclass(frozen=True, repr=False, eq=False)
class Sweep(Published):
    table: pd.DataFrame  # as in sweep.csv


def _estimates(e: Evidence) -> Iterator[tuple[str, str, Estimate]]:
    yield "subject_effect", "", e.mean(contrasts.subject_effect(e))
    yield "alpha", "", e.mean(contrasts.attraction(e))
    yield "gamma", "", contrasts.gamma(e)
    for arm in e.targeted:
        yield "gap_change", arm, e.mean(np.subtract(*e.paired_gaps(arm)))
        yield "alpha_ratio", arm, contrasts.alpha_ratio(e, arm)


def _by_layers(warnings: Mapping[int, Sequence[str]]) -> list[str]:
    """Each warning once, with the layers that it is about."""
    layers: dict[str, list[str]] = {}
    for layer, own in warnings.items():
        for warning in dict.fromkeys(own):
            layers.setdefault(warning, []).append(str(layer))
    return [
        f"{'Layers' if len(names) > 1 else 'Layer'} {', '.join(names)}: {warning}"
        for warning, names in layers.items()
    ]


def _rows(layer: int, probes: Sequence[Probe], e: Evidence) -> Iterator[tuple[Any, ...]]:
    uuas = np.mean([probe.scores.get("uuas", np.nan) for probe in probes])
    yield layer, "uuas", "", uuas, np.nan, np.nan, "", np.nan
    for quantity, arm, estimate in _estimates(e):
        p = estimate.p_two_sided(1.0 if quantity == "alpha_ratio" else 0.0)
        yield layer, quantity, arm, estimate.value, *estimate.interval(), say(estimate.problem), p


def _default_layers(model: LanguageModel) -> set[int]:
    if model.layers > max(SWEEP_LAYERS):
        return set(SWEEP_LAYERS)
    return {layer * model.layers // 12 for layer in SWEEP_LAYERS}


@checks_types
def sweep(
    out: str | Path,
    design: Design | None = None,
    *,
    layers: Sequence[int] | None = None,
    model: str | Path | LanguageModel = DEFAULT_MODEL,
    revision: str | None = None,
    probe: Probes | None = None,
    probes: int | None = None,
    treebank: str | Path | None = None,
    interventions: Sequence[Custom] = (),
    device: str = "auto",
    precision: str = "auto",
    batch_tokens: int | None = None,
    start_token: bool = True,
    start: str | None = None,
    scheduler: Any = None,
    metric: str = "prob",
    clusters: str | Sequence[str] | None = None,
    overwrite: bool = False,
) -> Sweep:
    """Sample at each layer into `out`/layer-N, and write sweep.csv, sweep.png and report.html.

    A layer uses those of the probes in `probe` that are for it, or else a number of `probes`
    (eight), cached or trained on `treebank`. `layers` defaults to those of `probe`, or else to
    2, 4, 6, 7, 8 and 10; a model with too few gets those depths in twelfths.

    Example:
        sweep("runs/sweep", layers=[2, 7], treebank="en_ewt-ud-train.conllu").table
    """
    design, arms = design or Design(), tuple(interventions or ())
    reading = Samples(out, metric, clusters=clusters)
    choice = ProbeChoice(probe, probes, treebank, None)
    to = destination(out, design, choice, overwrite)
    to.check(SWEEP.files("html"))
    rows: list[tuple[Any, ...]] = []
    warnings: dict[int, list[str]] = {}
    loading = revision, device, precision, batch_tokens, start_token, start
    with open_workers(model, *loading, scheduler) as workers:
        check_templates(design, workers.model)
        asked = set() if layers is None else set(map(int, layers))
        layers = sorted(asked or {x.layer for x in choice.given} or _default_layers(workers.model))
        # All of these first, so that a slip is named before any training.
        runners = {
            x: Runner(replace(to, folder=to.folder / f"layer-{x}"), design, arms) for x in layers
        }
        for runner in runners.values():
            runner.check_clusters(clusters)
        chosen = choice.by_layer(workers.model, {x: runners[x].begun_probes for x in layers})
        for layer, runner in runners.items():
            means = open_samples(replace(reading, source=runner.sample(chosen[layer], workers)))
            e = headline(scopes(means, means.probability))
            rows += _rows(layer, chosen[layer], e)
            warnings[layer] = [*filter(None, map(caution, chosen[layer])), *means.notes]
    table = pd.DataFrame(rows, columns=COLUMNS)
    record = run_record((means.manifest or {}) | {"warnings": []}, _by_layers(warnings))
    record |= {"items": len(means.items), "scope": coverage(e.levels, FACTORS)}
    return Sweep(table, **SWEEP.publish(to, "html", table, record))
