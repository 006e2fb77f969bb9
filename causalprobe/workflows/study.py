"""`run`: sampling followed by analysis."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from causalprobe.arguments import checks_types
from causalprobe.files.destination import Destination
from causalprobe.models.language_model import LanguageModel
from causalprobe.sampling.folder import Manifest, inputs_of, run_to_resume
from causalprobe.sampling.plan import Custom
from causalprobe.sampling.runner import Probes, open_probes, sample
from causalprobe.settings import DEFAULT_MODEL, Design, one_of
from causalprobe.store import schema
from causalprobe.store.question import column_names
from causalprobe.store.source import Samples
from causalprobe.study.assumptions.judging import Assumption
from causalprobe.study.bayes.priors import Priors
from causalprobe.study.rules import Margins
from causalprobe.workflows.analysis import Analysis, analyze, check_analysis
from causalprobe.workflows.fitting import VARIANTS


def check_clusters(clusters: str | Sequence[str] | None, stored: Manifest | None) -> None:
    """Against the columns that the run will have: those of the one that it resumes, if any."""
    columns = [*schema.FACTORS, *schema.ITEM, *schema.SENTENCE]
    if stored is not None and stored["format_version"] == 1:
        columns.remove("probe")
    for name in column_names(clusters):
        one_of("factor to cluster by", name, tuple(columns))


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
    start_token: bool = True,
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
    """The whole study: `sample` into `out`, then `analyze`. `clusters` is `Samples`'s."""
    # Checked first, so that a slip is not noticed only after hours of sampling.
    samples, chosen = Samples(out, metric, clusters=clusters), open_probes(probe, layer)
    one_of("variant", variant, VARIANTS)
    to = Destination(Path(out), inputs_of(design or Design(), chosen, treebank), overwrite)
    check_clusters(clusters, run_to_resume(to))
    check_analysis(to)
    sample(
        out,
        design,
        model=model,
        revision=revision,
        probe=chosen,
        probes=probes,
        layer=layer,
        treebank=treebank,
        interventions=interventions,
        device=device,
        precision=precision,
        start_token=start_token,
        scheduler=scheduler,
        overwrite=overwrite,
    )
    return analyze(
        samples,
        margins=margins,
        assumptions=assumptions,
        variant=variant,
        priors=priors,
        sensitivity=sensitivity,
        overwrite=overwrite,
    )
