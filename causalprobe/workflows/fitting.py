"""`fit`: A6 by Bayesian regression. No torch."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from causalprobe.arguments import checks_types
from causalprobe.reporting import fit_tables
from causalprobe.reporting.blocks import Block
from causalprobe.reporting.render import Printable
from causalprobe.reporting.tables import scope
from causalprobe.reporting.wording import say, worded
from causalprobe.settings import POSTERIOR_DRAWS, in_range, one_of
from causalprobe.store.means import ItemMeans
from causalprobe.store.results import Step, check_samples, check_steps, describe, save_steps
from causalprobe.store.source import Source
from causalprobe.study.bayes.priors import Priors
from causalprobe.study.evidence import headline, scopes
from causalprobe.workflows.opening import Folder, destination, open_samples, warnings

VARIANTS = ("relaxed", "literal")


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Printable):
    parameters: pd.DataFrame
    predictive: pd.DataFrame
    sensitivity: pd.DataFrame
    posterior: Any  # an xarray.DataTree, or None if nothing could be fitted
    diagnostics: dict[str, Any]
    notes: list[str]
    _dataset: str

    @property
    def converged(self) -> bool:
        return bool(self.diagnostics["converged"])

    def _blocks(self) -> list[Block]:
        table = self.parameters
        rows = table[
            (table["dataset"] == self._dataset) & ~table["parameter"].isin(["Delta", "alpha_arm"])
        ]
        return [
            *warnings(self.notes),
            fit_tables.parameters(rows, f"A6 for {scope(self._dataset)}"),
        ]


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


def fit_step(means: ItemMeans, options: FitOptions) -> tuple[Fit, Step]:
    from causalprobe.study.bayes.fitting import fit_and_criticise  # PyMC is slow to import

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
    made["parameters"] = worded(made["parameters"])
    if "reason" in details:
        details["reason"] = say(details["reason"])
    fitted = Fit(
        made["parameters"],
        made["predictive"],
        made["sensitivity"],
        posterior,
        details,
        [*said, *means.notes],
        headline(evidence).dataset,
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
    """Fit A6 by hierarchical regression. With `out`, writes parameters.csv and posterior.nc there.

    The other variant is fitted too, for comparison; `sensitivity` adds priors half and twice as
    wide. `draws` is per chain.
    """
    options = FitOptions(variant, priors, sensitivity, draws, seed)
    if to := None if out is None else destination(out, overwrite, source):
        check_steps(to, ["fit"])
    means = open_samples(source)
    if to:
        check_samples(to, means)
    fitted, step = fit_step(means, options)
    if to:
        save_steps(to, describe([means]), [step])
    return fitted
