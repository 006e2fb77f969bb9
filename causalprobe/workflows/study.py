"""`run` and `sweep`: sampling followed by analysis."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.files.results import write_csv
from causalprobe.inference.estimates import Estimate
from causalprobe.models.language_model import LanguageModel
from causalprobe.reporting import study_figures
from causalprobe.reporting.blocks import Block, Picture, Table, Text, intervals
from causalprobe.reporting.render import Printable, save_picture, write_document
from causalprobe.reporting.wording import say
from causalprobe.sampling.cluster import connect
from causalprobe.sampling.plan import Custom, check_layer
from causalprobe.sampling.runner import Probes, open_model, open_probes, probes_in, sample
from causalprobe.settings import DEFAULT_MODEL, MAX_PROBES, Design, in_range, one_of
from causalprobe.stimuli.items import candidate_frames, check_templates
from causalprobe.store.source import Samples, item_means
from causalprobe.study import contrasts
from causalprobe.study.assumptions.judging import Assumption
from causalprobe.study.bayes.priors import Priors
from causalprobe.study.evidence import Evidence, headline, scopes
from causalprobe.study.rules import Margins
from causalprobe.subspaces.probes.catalog import find_probes
from causalprobe.subspaces.probes.cautions import caution
from causalprobe.subspaces.probes.probe import Probe
from causalprobe.workflows.analysis import Analysis, analyze
from causalprobe.workflows.fitting import VARIANTS

SWEEP_LAYERS = (2, 4, 6, 7, 8, 10)


def run(
    out: str | Path,
    design: Design | None = None,
    *,
    model: str | Path | LanguageModel = DEFAULT_MODEL,
    revision: str | None = None,
    probe: Probes | None = None,
    probes: int | None = None,
    layer: int | None = None,
    treebank: str | Path | None = None,
    interventions: Sequence[Custom] = (),
    device: str = "auto",
    precision: str = "auto",
    start_token: bool = True,
    scheduler: Any = None,
    metric: str = "prob",
    margins: Margins | None = None,
    assumptions: Sequence[Assumption] = (),
    variant: str = "relaxed",
    priors: Priors | None = None,
    sensitivity: bool = False,
) -> Analysis:
    """The whole study: `sample` into `out`, then `analyze`."""
    # Checked first, so that a slip is not noticed only after hours of sampling.
    samples = Samples(out, metric)
    one_of("variant", variant, VARIANTS)
    sample(
        out,
        design,
        model=model,
        revision=revision,
        probe=probe,
        probes=probes,
        layer=layer,
        treebank=treebank,
        interventions=interventions,
        device=device,
        precision=precision,
        start_token=start_token,
        scheduler=scheduler,
    )
    return analyze(
        samples,
        margins=margins,
        assumptions=assumptions,
        variant=variant,
        priors=priors,
        sensitivity=sensitivity,
    )


@dataclass(frozen=True, repr=False, eq=False)
class Sweep(Printable):
    table: pd.DataFrame
    report: Path
    warnings: tuple[str, ...] = ()  # about the probes

    def _blocks(self) -> list[Block]:
        warnings = [Text(warning, "warning") for warning in self.warnings]
        return [*warnings, _by_layer(self.table), Text(f"Report: {self.report}")]


def _by_layer(table: pd.DataFrame) -> Table:
    rows = table[table["intervention"] == ""]
    rows = rows.assign(
        shown=np.where(rows["reason"] == "", intervals(rows, "estimate"), "not measurable")
    )
    wide = rows.pivot(index="layer", columns="quantity", values="shown")[rows["quantity"].unique()]
    return Table(
        "By layer, with 95% intervals",
        wide.rename(columns=study_figures.SWEEP_QUANTITIES).reset_index(),
    )


def _estimates(e: Evidence) -> Iterator[tuple[str, str, Estimate]]:
    yield "subject_effect", "", e.mean(contrasts.subject_effect(e))
    yield "alpha", "", e.mean(contrasts.attraction(e))
    yield "gamma", "", contrasts.gamma(e)
    for arm in e.targeted:
        yield "gap_change", arm, e.mean(np.subtract(*e.paired_gaps(arm)))
        yield "alpha_ratio", arm, contrasts.alpha_ratio(e, arm)


def _sweep_report(table: pd.DataFrame, warnings: Sequence[str], name: str, out: Path) -> Path:
    draw: Callable[[], Any] = partial(study_figures.sweep, table)
    picture = Picture(
        "sweep", "Each quantity by layer, with 95% intervals that count lemmas.", draw
    )
    rows = table[table["intervention"] != ""]
    cells = rows[["layer", "quantity", "intervention"]].assign(
        estimate=intervals(rows, "estimate"), note=rows["reason"]
    )
    blocks: list[Block] = [
        *(Text(warning, "warning") for warning in warnings),
        Text(
            "UUAS is the share of parse-tree edges that the layer's probes recover. β_s and α are the "
            "rises in agreement error when the subject's or the distractor's vector at that layer takes "
            "the wrong number, and γ is the share of α inside the probe's subspace. The gap is the "
            "effect of the distractor's number outside the subspace; each targeted arm's is set against "
            "that of a control, a random move of the same length. These are plain estimates, not "
            "corrected for the number of layers and arms; “causalprobe analyze” on a layer's folder "
            "gives its verdicts and tests its assumptions."
        ),
        picture,
        _by_layer(table),
        Table("The targeted arms", cells, folded=True),
    ]
    save_picture(picture, out / "sweep.png")
    return write_document(blocks, f"The study across the layers of {name.rsplit('/', 1)[-1]}", out)


def _default_layers(model: LanguageModel) -> Sequence[int]:
    if model.layers > max(SWEEP_LAYERS):
        return SWEEP_LAYERS
    return [layer * model.layers // 12 for layer in SWEEP_LAYERS]


def sweep(
    out: str | Path,
    design: Design | None = None,
    *,
    layers: Sequence[int] | None = None,
    model: str | Path | LanguageModel = DEFAULT_MODEL,
    revision: str | None = None,
    probes: int | Sequence[str | Path | Probe] = (),
    treebank: str | Path | None = None,
    interventions: Sequence[Custom] = (),
    device: str = "auto",
    precision: str = "auto",
    start_token: bool = True,
    scheduler: Any = None,
    metric: str = "prob",
) -> Sweep:
    """Sample at each layer into `out`/layer-N, and write sweep.csv, sweep.png and report.html.

    A layer uses its probes in `probes`, or else five, cached or trained on `treebank`; `probes`
    may instead be their number. `layers` defaults to those of `probes`, or else to 2, 4, 6,
    7, 8 and 10; a model with too few gets those depths in twelfths.
    """
    out = Path(out)
    Samples(out, metric)
    candidate_frames((design or Design()).resolved())  # a faulty file is named before any training
    count, opened = (probes, []) if isinstance(probes, int) else (None, open_probes(probes))
    in_range("probes", count, 1, MAX_PROBES)
    given: dict[int, list[Probe]] = {}
    for probe in opened:
        given.setdefault(probe.layer, []).append(probe)
    rows: list[tuple[Any, ...]] = []
    with connect(scheduler) as client:
        lm = open_model(model, device, precision, revision, client is not None, start_token)
        check_templates(design or Design(), lm)
        layers = sorted(set(layers or given or _default_layers(lm)))
        for layer in layers:
            check_layer(lm, layer)
        folders = {layer: out / f"layer-{layer}" for layer in layers}
        counts = {
            layer: count or probes_in(folders[layer]) for layer in layers if layer not in given
        }
        given |= find_probes(lm, counts, treebank)
        for layer, folder in folders.items():
            sample(
                folder,
                design,
                model=lm,
                probe=given[layer],
                interventions=interventions,
                device=device,
                scheduler=client,
            )
            means = item_means(Samples(folder, metric))
            uuas = np.mean([probe.scores.get("uuas", np.nan) for probe in given[layer]])
            rows.append((layer, "uuas", "", uuas, np.nan, np.nan, ""))
            for quantity, arm, estimate in _estimates(headline(scopes(means, means.probability))):
                reason = say(estimate.problem)
                rows.append((layer, quantity, arm, estimate.value, *estimate.interval(), reason))
    table = pd.DataFrame(
        rows,
        columns=["layer", "quantity", "intervention", "estimate", "ci_low", "ci_high", "reason"],
    )
    write_csv(out / "sweep.csv", table)
    warnings = tuple(
        f"Layer {layer}: {warning}"
        for layer in layers
        for probe in given[layer]
        if (warning := caution(probe))
    )
    return Sweep(table, _sweep_report(table, warnings, lm.name, out), warnings)
