"""`simulate` and `power`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import causalprobe as cp
from causalprobe.cli import options
from causalprobe.errors import InputError
from causalprobe.study.command.options import SourceOptions


def simulate(
    out: options.Out = None,
    alpha: Annotated[float, Option(help="α, the weight on the distractor.")] = 0.05,
    alpha_ratio: Annotated[
        list[str] | None,
        Option(
            help="An arm's α over α; others get 1. Repeatable. [default: match-subject=0.6]",
            metavar="ARM=RATIO",
        ),
    ] = None,
    gamma: Annotated[float, Option(help="γ, the subspace's share of number.")] = 0.2,
    epsilon: Annotated[float, Option(help="ε, the error with no distractor.")] = 0.005,
    ceiling: Annotated[float, Option(help="c, the error when the vector is destroyed.")] = 0.995,
    delta_half: Annotated[float, Option(help="The δ at which Δ is one half.")] = 11.0,
    lemma_sd: Annotated[float, Option(help="The spread of lemma effects, in probits.")] = 0.2,
    arm_sd: Annotated[float, Option(help="The same within each arm.")] = 0.05,
    template_sd: Annotated[
        float, Option(help="The spread of template effects, also within arms.")
    ] = 0.0,
    probe_sd: Annotated[
        float, Option(help="The spread of probe effects, on γ and within arms.")
    ] = 0.0,
    link: Annotated[str, Option(help="linear, or logistic with α a pull in log-odds.")] = "linear",
    ratio_spread: Annotated[
        float, Option(help="Datasets' α ratios differ by up to this share.")
    ] = 0.0,
    noise: Annotated[float, Option(help="Each row's noise.")] = 0.02,
    violate: Annotated[
        list[str] | None, Option(help="An assumption to break, such as A4. Repeatable.")
    ] = None,
    datasets: Annotated[int, Option(help="The number of datasets.")] = 6,
    items: Annotated[int, Option(help="Items per dataset.")] = 60,
    subjects: Annotated[int, Option(help="Subject lemmas.")] = 60,
    distractors: Annotated[int, Option(help="Distractor lemmas.")] = 60,
    templates: Annotated[
        int | None, Option(help="Templates. [default: 60 with --template-sd]")
    ] = None,
    probes: Annotated[int | None, Option(help="Probes. [default: 5 with --probe-sd]")] = None,
    radii: Annotated[int, Option(help="Radii per arm.")] = 3,
    draws: Annotated[int, Option(help="Draws per radius.")] = 2,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Write samples with known parameters."""
    given = options.pairs(alpha_ratio, "--alpha-ratio", "match-subject=0.75")
    try:
        ratios = {arm: float(ratio) for arm, ratio in given.items()}
    except ValueError:
        raise InputError("--alpha-ratio takes a number, as in match-subject=0.75.") from None
    truth = cp.Truth(
        alpha=alpha,
        alpha_ratio=ratios or cp.Truth().alpha_ratio,
        gamma=gamma,
        epsilon=epsilon,
        ceiling=ceiling,
        Delta=delta_half,
        lemma_sd=lemma_sd,
        arm_sd=arm_sd,
        noise=noise,
        template_sd=template_sd,
        probe_sd=probe_sd,
        link=link,
        ratio_spread=ratio_spread,
        violate=[name.upper().replace("′", "'") for name in violate or ()],
    )
    layout = cp.Layout(
        datasets=datasets,
        items=items,
        subjects=subjects,
        distractors=distractors,
        radii=radii,
        draws=draws,
        templates=templates,
        probes=probes,
    )
    done = cp.simulate(
        out or Path("runs", "simulated"), truth, layout, seed=seed, overwrite=overwrite
    )
    print(
        f"{done.manifest['rows']:,} samples are in {done.path}, with the true values in truth.csv."
    )


def power(
    pilot: SourceOptions,
    ratio: Annotated[float, Option(help="The α ratio to detect.")] = 0.75,
    intervention: Annotated[str | None, Option(help="One targeted arm. [default: each]")] = None,
    simulations: Annotated[int, Option(help="Simulations for each size.")] = 400,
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
