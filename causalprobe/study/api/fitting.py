"""`fit`: A6 by Bayesian regression. No torch."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from causalprobe.arguments import checks_types
from causalprobe.errors import InputError
from causalprobe.files.destination import optional_destination
from causalprobe.inference.reasons import say, say_all
from causalprobe.reporting.blocks import Block, Text, front, warnings
from causalprobe.reporting.result import Result
from causalprobe.settings import in_range, one_of
from causalprobe.study.analysis.bayes import equation
from causalprobe.study.analysis.bayes.priors import Priors
from causalprobe.study.analysis.evidence import headline, scopes
from causalprobe.study.api.opening import Folder, open_samples, source_paths
from causalprobe.study.report import fit_sections
from causalprobe.study.samples.means import ItemMeans
from causalprobe.study.samples.source import Source
from causalprobe.study.settings import POSTERIOR_DRAWS
from causalprobe.study.stored import (
    Step,
    check_samples,
    describe,
    save_steps,
    step_files,
)
from causalprobe.study.wording.preference import preference

VARIANTS = tuple(equation.VARIANTS)


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Result):
    parameters: pd.DataFrame
    predictive: pd.DataFrame
    sensitivity: pd.DataFrame
    posterior: Any  # an xarray.DataTree, or None if nothing could be fitted
    diagnostics: dict[str, Any]
    _dataset: str
    variance: pd.DataFrame = field(default_factory=pd.DataFrame)
    models: pd.DataFrame = field(default_factory=pd.DataFrame)
    damage: pd.DataFrame = field(default_factory=pd.DataFrame)
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame)
    item_checks: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def converged(self) -> bool:
        return bool(self.diagnostics["converged"])

    def _blocks(self) -> list[Block]:
        fitted = self.parameters, self._dataset, self.diagnostics["variant"]
        preferred = [Text(preference(self.models, self.sensitivity))] if len(self.models) else []
        found = fit_sections.in_brief(*fitted)
        if self.posterior is not None and not self.converged:  # said before any number
            return [*warnings(self.notes), *front(found, []), *preferred]
        return [*front(found, self.notes), *preferred]


@dataclass(frozen=True)
class FitOptions:
    variant: str
    priors: Priors | None
    sensitivity: bool
    draws: int
    seed: int

    def __post_init__(self) -> None:
        one_of("variant", self.variant, VARIANTS)
        in_range("draws", self.draws, 10, 100_000)
        in_range("seed", self.seed, 0, 2**32 - 1)

    def check(self, means: ItemMeans) -> None:
        if equation.VARIANTS[self.variant] not in equation.variants_for(means):
            raise InputError(
                "The logistic variant needs log-odds, which a 0/1 metric and rounded probabilities "
                "do not have; use --metric prob on unrounded probabilities, or another --variant."
            )


def _worded(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(reason=list(map(say_all, table["reason"]))) if "reason" in table else table


def fit_step(means: ItemMeans, options: FitOptions) -> tuple[Fit, Step]:
    from causalprobe.study.analysis.bayes.fitting import fit_and_criticise  # PyMC is slow to import

    evidence = scopes(means, means.probability)
    main, made, details, cautions = fit_and_criticise(
        evidence,
        options.variant,
        options.priors or Priors(),
        sensitivity=options.sensitivity,
        draws=options.draws,
        seed=options.seed,
    )
    posterior, said = main.tree(), [say(caution) for caution in cautions]
    made = {name: _worded(table) for name, table in made.items()}
    if "reason" in details:
        details["reason"] = say(details["reason"])
    fitted = Fit(
        **made,
        posterior=posterior,
        diagnostics=details,
        notes=[*said, *means.notes],
        _dataset=headline(evidence).dataset,
    )
    return fitted, Step("fit", made, details | {"warnings": said}, posterior)


@checks_types
def fit(
    source: Source,
    out: Folder | None = None,
    *,
    variant: str = "relaxed",
    priors: Priors | None = None,
    sensitivity: bool = False,
    draws: int = POSTERIOR_DRAWS,
    seed: int = 0,
    overwrite: bool = False,
) -> Fit:
    """Fit A6 by multilevel regression. With `out`, writes its tables and posterior.nc there.

    The other variants are fitted too, for comparison; `sensitivity` adds priors half and twice as
    wide. `draws` is per chain.

    Example:
        fit("runs/quick").parameters
    """
    options = FitOptions(variant, priors, sensitivity, draws, seed)
    to = optional_destination(out, step_files("fit"), source_paths(source), overwrite)
    means = open_samples(source)
    options.check(means)
    if to:
        check_samples(to, means)
    fitted, step = fit_step(means, options)
    if to:
        save_steps(to, describe([means]), [step])
    return fitted
