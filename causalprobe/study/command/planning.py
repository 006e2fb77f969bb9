"""`simulate` and `power`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import causalprobe as cp
from causalprobe.cli import options
from causalprobe.cli.options import flag
from causalprobe.errors import InputError
from causalprobe.study.command.options import SourceOptions


@dataclass(frozen=True)
class TruthOptions:
    alpha: Annotated[float, flag("α, the weight on the distractor.")] = 0.05
    alpha_ratio: Annotated[
        list[str] | None,
        flag(
            "An arm's α over α; others get 1. Repeatable. [default: match-subject=0.6]", "ARM=RATIO"
        ),
    ] = None
    gamma: Annotated[float, flag("γ, the subspace's share of number.")] = 0.2
    epsilon: Annotated[float, flag("ε, the error with no distractor.")] = 0.005
    ceiling: Annotated[float, flag("c, the error when the vector is destroyed.")] = 0.995
    delta_half: Annotated[float, flag("The δ at which Δ is one half.")] = 11.0
    lemma_sd: Annotated[float, flag("The spread of lemma effects, in probits.")] = 0.2
    arm_sd: Annotated[float, flag("The same within each arm.")] = 0.05
    template_sd: Annotated[float, flag("The spread of template effects, also within arms.")] = 0.0
    probe_sd: Annotated[float, flag("The spread of probe effects, on γ and within arms.")] = 0.0
    link: Annotated[str, flag("linear, or logistic with α a pull in log-odds.")] = "linear"
    ratio_spread: Annotated[float, flag("Datasets' α ratios differ by up to this share.")] = 0.0
    noise: Annotated[float, flag("Each row's noise.")] = 0.02
    violate: Annotated[
        list[str] | None, flag("An assumption to break, such as A4. Repeatable.")
    ] = None

    def truth(self) -> "cp.Truth":
        given = options.pairs(self.alpha_ratio, "--alpha-ratio", "match-subject=0.75")
        try:
            ratios = {arm: float(ratio) for arm, ratio in given.items()}
        except ValueError:
            raise InputError("--alpha-ratio takes a number, as in match-subject=0.75.") from None
        fields: dict = vars(self) | {"alpha_ratio": ratios or cp.Truth().alpha_ratio}
        fields["violate"] = [name.upper().replace("′", "'") for name in self.violate or ()]
        return cp.Truth(Delta=fields.pop("delta_half"), **fields)


@dataclass(frozen=True)
class LayoutOptions:
    datasets: Annotated[int, flag("The number of datasets.")] = 6
    items: Annotated[int, flag("Items per dataset.")] = 60
    subjects: Annotated[int, flag("Subject lemmas.")] = 60
    distractors: Annotated[int, flag("Distractor lemmas.")] = 60
    templates: Annotated[int | None, flag("Templates. [default: 60 with --template-sd]")] = None
    probes: Annotated[int | None, flag("Probes. [default: 5 with --probe-sd]")] = None
    radii: Annotated[int, flag("Radii per arm.")] = 3
    draws: Annotated[int, flag("Draws per radius.")] = 2


def simulate(
    *,
    out: options.Out = None,
    parameters: TruthOptions,
    size: LayoutOptions,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Write samples with known parameters."""
    out, truth = out or Path("runs", "simulated"), parameters.truth()
    done = cp.simulate(out, truth, cp.Layout(**vars(size)), seed=seed, overwrite=overwrite)
    print(f"{done.manifest['rows']:,} samples are in {out}, with the true values in truth.csv.")


def power(
    pilot: SourceOptions,
    ratio: Annotated[float, flag("The α ratio to detect.")] = 0.75,
    intervention: Annotated[str | None, flag("One targeted arm. [default: each]")] = None,
    simulations: Annotated[int, flag("Simulations for each size.")] = 400,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """From a pilot run, find the levels, items and draws that an α ratio needs."""
    result = cp.power(
        pilot.samples,
        pilot.folder,
        ratio=ratio,
        intervention=intervention,
        simulations=simulations,
        seed=seed,
        overwrite=overwrite,
    )
    print(f"{result}\nWritten to {pilot.folder}.")
