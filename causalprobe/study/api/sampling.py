"""`sample`, and `run`, which is sampling followed by analysis."""

import gc
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from causalprobe.arguments import checks_types
from causalprobe.engine.language_model import LanguageModel
from causalprobe.runs.folder import Run
from causalprobe.runs.workers import Workers, open_workers
from causalprobe.settings import DEFAULT_MODEL, Design, one_of
from causalprobe.study.analysis.assumptions.judging import Assumption
from causalprobe.study.analysis.bayes.priors import Priors
from causalprobe.study.analysis.rules import Margins
from causalprobe.study.api.analysis import ANALYSIS_FILES, Analysis, analyze
from causalprobe.study.api.fitting import VARIANTS
from causalprobe.study.items import check_templates
from causalprobe.study.samples.source import Samples
from causalprobe.study.sampling.plan import Custom
from causalprobe.study.sampling.probes import ProbeChoice, Probes
from causalprobe.study.sampling.runner import Runner, destination


def _sample(runner: Runner, choice: ProbeChoice, opening: AbstractContextManager[Workers]) -> Run:
    with opening as workers:
        check_templates(runner.design, workers.model)
        return runner.sample(choice.for_one_run(workers.model, runner.begun_probes), workers)


@checks_types
def sample(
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
    batch_tokens: int | None = None,
    start_token: bool = True,
    start: str | None = None,
    scheduler: Any = None,
    overwrite: bool = False,
) -> Run:
    """Run every arm on every item and write the samples to the folder `out`. Calling again resumes.

    Items are shared among the probes: `probe`, which may be a sequence, or else a number of
    `probes` (eight) for the model and `layer`, shipped, cached or trained on `treebank`.
    `interventions` are targeted arms to run beside the paper's. `scheduler` is the address of a
    dask scheduler, or a `distributed.Client`. `precision`, `batch_tokens`, `start_token` and
    `start` are `load_model`'s.
    `overwrite` lets a new run replace files that causalprobe did not write, but never samples.

    Example:
        sample("runs/small", Design(items=20, radii=1)).samples()
    """
    design, choice = design or Design(), ProbeChoice(probe, probes, treebank, layer)
    runner = Runner(destination(out, design, choice, overwrite), design, interventions or ())
    loading = revision, device, precision, batch_tokens, start_token, start
    return _sample(runner, choice, open_workers(model, *loading, scheduler))


@checks_types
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
    batch_tokens: int | None = None,
    start_token: bool = True,
    start: str | None = None,
    scheduler: Any = None,
    metric: str = "prob",
    margins: Margins | None = None,
    assumptions: Sequence[Assumption] = (),
    variant: str = "relaxed",
    priors: Priors | None = None,
    sensitivity: bool = False,
    clusters: str | Sequence[str] | None = None,
    overwrite: bool = False,
) -> Analysis:
    """The whole study: `sample` into `out`, then `analyze`. `clusters` is `Samples`'s.

    Example:
        run("runs/small", Design(items=20)).report
    """
    design, choice = design or Design(), ProbeChoice(probe, probes, treebank, layer)
    to = destination(out, design, choice, overwrite)
    # Checked first, so that a slip is not noticed only after hours of sampling.
    samples = Samples(out, metric, clusters=clusters)
    one_of("variant", variant, VARIANTS)
    to.check(ANALYSIS_FILES)
    runner = Runner(to, design, interventions or ())
    runner.check_clusters(clusters)
    loading = revision, device, precision, batch_tokens, start_token, start
    _sample(runner, choice, open_workers(model, *loading, scheduler))
    gc.collect()  # the model's modules refer to each other, so nothing else frees its weights
    return analyze(
        samples,
        margins=margins,
        assumptions=assumptions,
        variant=variant,
        priors=priors,
        sensitivity=sensitivity,
        overwrite=overwrite,
    )
