"""The commands that need no model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import causalprobe as cp
from causalprobe.cli import options as o
from causalprobe.errors import InputError
from causalprobe.settings import EQUIVALENCE, POSTERIOR_DRAWS

if TYPE_CHECKING:
    from causalprobe.store.source import Samples

Draws = Annotated[int, Option("--posterior-draws", help="Posterior draws per chain.")]


def _open(
    source: Path,
    out: Path | None,
    metric: str | None,
    match: str | None,
    reference: list[str] | None,
) -> "tuple[Samples, Path]":
    from causalprobe.workflows.analysis import default_folder

    samples = cp.Samples(source, metric, match, o.pairs(reference, "--reference", "identity=clean"))
    return samples, out or default_folder(source)


def analyze(
    source: o.Source,
    out: o.Out = None,
    metric: o.Metric = None,
    match: o.TableMatch = None,
    reference: o.References = None,
    equivalence: o.Equivalence = EQUIVALENCE,
    variant: o.Variant = "relaxed",
    sensitivity: o.Sensitivity = False,
    draws: Draws = POSTERIOR_DRAWS,
    seed: o.Seed = 0,
) -> None:
    """Compare, check and fit, then write the report."""
    samples, out = _open(source, out, metric, match, reference)
    margins = cp.Margins(equivalence)
    print(
        cp.analyze(
            samples,
            out,
            margins=margins,
            variant=variant,
            sensitivity=sensitivity,
            draws=draws,
            seed=seed,
        )
    )


def compare(
    source: o.Source,
    out: o.Out = None,
    metric: o.Metric = None,
    match: o.TableMatch = None,
    reference: o.References = None,
    equivalence: o.Equivalence = EQUIVALENCE,
) -> None:
    """Test each targeted arm against its references, and the hypotheses."""
    samples, out = _open(source, out, metric, match, reference)
    print(f"{cp.compare(samples, out, margins=cp.Margins(equivalence))}\nWritten to {out}.")


def check(
    source: o.Source,
    out: o.Out = None,
    metric: o.Metric = None,
    match: o.TableMatch = None,
    reference: o.References = None,
) -> None:
    """Test the assumptions A1–A7."""
    samples, out = _open(source, out, metric, match, reference)
    print(f"{cp.check(samples, out)}\nWritten to {out}.")


def fit(
    source: o.Source,
    out: o.Out = None,
    metric: o.Metric = None,
    match: o.TableMatch = None,
    reference: o.References = None,
    variant: o.Variant = "relaxed",
    sensitivity: o.Sensitivity = False,
    draws: Draws = POSTERIOR_DRAWS,
    seed: o.Seed = 0,
) -> None:
    """Fit A6 by Bayesian hierarchical regression."""
    samples, out = _open(source, out, metric, match, reference)
    print(cp.fit(samples, out, variant=variant, sensitivity=sensitivity, draws=draws, seed=seed))
    print(f"Written to {out}.")


def report(
    folder: Annotated[Path, Argument(help="A folder of results.", metavar="DIR")],
    out: o.Out = None,
    format: Annotated[str, Option(help="html, markdown or latex.")] = "html",
) -> None:
    """Render stored results again, without refitting."""
    print(f"Report: {cp.report(folder, out, format=format)}")


def simulate(
    out: o.Out = None,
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
    noise: Annotated[float, Option(help="Each row's noise.")] = 0.02,
    violate: Annotated[
        list[str] | None, Option(help="An assumption to break, such as A4. Repeatable.")
    ] = None,
    datasets: Annotated[int, Option(help="The number of datasets.")] = 6,
    items: Annotated[int, Option(help="Items per dataset.")] = 60,
    subjects: Annotated[int, Option(help="Subject lemmas.")] = 60,
    distractors: Annotated[int, Option(help="Distractor lemmas.")] = 60,
    radii: Annotated[int, Option(help="Radii per arm.")] = 3,
    draws: Annotated[int, Option(help="Draws per radius.")] = 2,
    seed: o.Seed = 0,
) -> None:
    """Write samples with known parameters."""
    given = o.pairs(alpha_ratio, "--alpha-ratio", "match-subject=0.75")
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
        violate=[name.upper().replace("′", "'") for name in violate or ()],
    )
    layout = cp.Layout(
        datasets=datasets,
        items=items,
        subjects=subjects,
        distractors=distractors,
        radii=radii,
        draws=draws,
    )
    done = cp.simulate(out or Path("runs", "simulated"), truth, layout, seed=seed)
    print(
        f"{done.manifest['rows']:,} samples are in {done.path}, with the true values in truth.csv."
    )


def power(
    source: o.Source,
    out: o.Out = None,
    ratio: Annotated[float, Option(help="The α ratio to detect.")] = 0.75,
    intervention: Annotated[str | None, Option(help="One targeted arm. [default: each]")] = None,
    simulations: Annotated[int, Option(help="Simulations for each size.")] = 400,
    metric: o.Metric = None,
    match: o.TableMatch = None,
    reference: o.References = None,
    seed: o.Seed = 0,
) -> None:
    """From a pilot run, find the lemmas, items and draws that an α ratio needs."""
    samples, out = _open(source, out, metric, match, reference)
    print(
        cp.power(
            samples, out, ratio=ratio, intervention=intervention, simulations=simulations, seed=seed
        )
    )
    print(f"Written to {out}.")


COMMANDS = (analyze, compare, check, fit, report, simulate, power)
