"""A run's report: the answer, one figure, and the evidence folded."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from causalprobe.reporting.blocks import (
    Block,
    Heading,
    Picture,
    Text,
    page,
    paragraph,
    section,
    warnings,
)
from causalprobe.reporting.family import scope
from causalprobe.reporting.phrases import listed, short_name
from causalprobe.settings import POOLED
from causalprobe.study.analysis.curves import AXES
from causalprobe.study.analysis.hypotheses import HYPOTHESES
from causalprobe.study.arms import BASELINE, MATCH_SUBJECT
from causalprobe.study.report import figures, fit_sections, tables
from causalprobe.study.report.methods import METRIC_MEANINGS, methods
from causalprobe.study.report.tables import table
from causalprobe.study.stored import Stored
from causalprobe.study.wording import plain
from causalprobe.study.wording.summary import summary, what_would_settle

STEPS = {"compare": "the comparisons", "check": "the assumptions' tests", "fit": "the regression"}
RULES = {
    "gap": "The arm's gap less its control's. The ratio of the two gaps estimates the ratio of the "
    "two αs; equivalent means that it is shown to lie within the margins.",
    "baseline": "The paper's rule for a higher α: the error is higher than under a random move "
    "(M₀ < M₁) that goes at least as far (δ₀ ≥ δ₁) and keeps at least as much of the number (A7).",
    "match-subject": "The paper's rule for a lower α: the error is lower than with the distractor "
    "on the subject (M₀ > M₁), although the arm moves as far and keeps as much of the number.",
    "naive": "The change in the error from no intervention. It says nothing about α.",
}
PAPER_FIGURES = {"relative_dp_v": 1, "dist_dp_s": 2, "delta": 3}  # by their distances
MIN_ERRORS = 3  # where errors are rare, a single one lifts every rare word of its sentence


def title(stored: Stored) -> str:
    manifest = stored.manifest
    if "model" not in manifest:
        simulated = " (simulated samples)" if "simulation" in manifest else ""
        return f"Does the model use the subspace?{simulated}"
    name, layer = short_name(manifest["model"]["name"]), manifest["settings"]["layer"]
    question = f"Does {name} use the probe's subspace at layer {layer}?"
    return f"{question} (placebo probe)" if manifest.get("placebo") else question


def _prose(stored: Stored, text: str) -> Text:
    return Text(plain.about(stored.feature, text))


def _rivals_figure(stored: Stored) -> Iterator[Block]:
    control = stored.gaps.query(f"intervention == '{MATCH_SUBJECT}'").assign(intervention=BASELINE)
    rivals = stored.rivals.rename(columns={"rival": "intervention"})
    rows, axis = pd.concat([control, rivals]).dropna(subset="ratio"), "probe's pull ÷ rival's"
    yield Picture(
        "rivals",
        "How hard the distracting noun pulls when it is moved onto the subject in the probe's "
        "subspace, against other moves of the same length. Right of 1, the probe's move wins.",
        partial(figures.ratios, rows, stored.margins, stored.samples["metric"], axis),
    )


def arms_figure(stored: Stored, rows: pd.DataFrame) -> Iterator[Block]:
    if rows["ratio"].notna().any():
        yield Picture(
            "alpha-ratios",
            "How hard the distracting noun pulls after each targeted move, against a random move of "
            "the same length. Right of 1, it pulls harder.",
            partial(figures.ratios, rows, stored.margins, stored.samples["metric"]),
        )


def _terms(stored: Stored) -> Iterator[Block]:
    yield _prose(
        stored,
        "The distracting noun is the distractor, and the word that agrees with the subject is the verb. "
        "α is the size of the distractor's pull, through its vector at one layer, and γ is the share "
        "of it that lies inside the subspace. A structural probe finds a subspace in which distances "
        "mirror the parse tree. Q1 asks whether the model uses the subspace, and Q2 whether it holds "
        "number as well.",
    )
    yield _prose(
        stored,
        f"The error M is {METRIC_MEANINGS[stored.samples['metric']]}. An arm is one way of moving the "
        "distractor, by a distance δ; a targeted arm aims at the subject or the verb, and its control "
        "moves as far in a random direction. Every arm is also run swapped, with the part of the "
        "distractor's vector outside the subspace taken from the same noun in the other number. The "
        "gap, M less M swapped, is how much the distractor's number matters there.",
    )
    yield Text(
        "A dataset is one kind of sentence, and “all” pools them. "
        "A template is a sentence with slots for its nouns. "
        "Ranges are 95% intervals. Section numbers (§) and the assumptions A1–A7 are those of the "
        "Synth-tax paper (Ang, Gong and Newman, 2020)."
    )


def _gap_caveat(stored: Stored) -> Iterator[str]:
    yield (
        "The gap measures α only if an arm and its control suffer the same damage, have the same γ, "
        "and the parts of the vector inside and outside the subspace do not interact (A4). "
        "A6's checks test how far from δ = 0 that holds."
    )
    if len(delta := stored.gaps["delta"].dropna()):
        yield f"The targeted arms' mean δ is {delta.min():.2g} to {delta.max():.2g}."
    if stored.samples["match"] == "hidden":
        yield "Controls were matched in hidden space, where δ is measured too."
    elif len(hidden := stored.gaps["control_hidden_ratio"].dropna()):
        yield (
            f"Controls move {hidden.min():.2f} to {hidden.max():.2f} times as far in the model's "
            "full hidden space; a run with --match hidden removes that difference."
        )


def _spread(rows: pd.DataFrame) -> Iterator[Block]:
    if len(templates := rows[rows["factor"] == "template"].dropna(subset="effect")):
        yield Picture(
            "effect-by-template",
            "Each arm's effect in each template: its gap less its control's, as a share of the "
            "controls' mean gap in all templates. Right of 0, the distractor matters more.",
            partial(figures.by_template, templates),
        )
    names = "intervention factor level items ratio logit_ratio ratio_without verdict_without"
    rows = rows.replace({"verdict_without": {"inconclusive": "none"}})
    yield table("Each α ratio by level, and with that level left out", rows, names, folded=True)


def _ratios(stored: Stored) -> Iterator[Block]:
    if len(stored.rivals):  # whose figure leads the report in this one's place
        yield from arms_figure(stored, stored.gaps)
    single = stored.of_headline("comparisons").dropna(subset=["radius", "ratio"])
    if len(single := single[single["intervention"].duplicated(keep=False)]):
        yield Picture(
            "alpha-ratios-by-radius",
            "The α ratios at each radius. The paper's spheres grow with the radius; its cones run from "
            "the verb toward their noun, or away from it where the radius is negative.",
            partial(figures.ratios_by_radius, single, stored.margins),
        )
    if "spread" in stored.tables:
        yield from _spread(stored.tables["spread"])
    yield from paragraph(_gap_caveat(stored), "caveat")


def _rivals(stored: Stored) -> Iterator[Block]:
    rows = stored.tables["rivals"]
    moves = "; ".join(f"{arm}, {plain.move(arm)}" for arm in rows["rival"].unique())
    yield Text(f"A rival moves the distractor as far as match-subject does: {moves}.")
    yield from tables.rivals(stored.of_headline("rivals"))
    yield from tables.rivals(rows[~rows["dataset"].isin([POOLED, stored.headline])], folded=True)


def _answers(stored: Stored) -> Iterator[Block]:
    if "sizes" in stored.tables:
        rows = stored.of_headline("sizes").dropna(subset="estimate")
        caption = "The distractor's effect, as plain estimates"
        yield table(caption, rows, "quantity estimate", name="sizes")
    for row in stored.tables["answers"].itertuples():
        yield Heading(f"{row.part[:2].upper()}. {row.question} {row.answer.capitalize()}.", 3)
        yield from paragraph([row.sentence, *what_would_settle(stored, row.part)])
        if names := stored.violated[row.dataset, row.part]:
            why = stored.overall_checks.set_index("assumption")["reason"]
            rejected = listed(f"{name} ({why[name]})" for name in names)
            yield Text(f"This rests on violated assumptions: {rejected}.", "caveat")
        if row.part == "q1-changes" and stored.gaps["ratio"].notna().any():
            yield from _ratios(stored)
        if row.part == "q1-special" and len(stored.tables.get("rivals", ())):
            yield from _rivals(stored)


def _comparisons(stored: Stored) -> Iterator[Block]:
    yield Text(
        "Each rule of the paper's §3.3 compares a targeted arm (subscript 1) with a reference (0) on "
        "the same sentences; a difference is targeted less reference. The arms put the distractor on "
        "the subject (match-subject), on a sphere around the subject or the verb, or on a cone from the "
        "verb toward the subject or the distractor; the radius is a squared distance from that centre. "
        "The primary tests pool radii and datasets."
    )
    every = stored.tables["comparisons"]
    keys = zip(every["dataset"], every["rule"], strict=True)
    every = every.assign(violated=[", ".join(stored.violated[key]) or None for key in keys])
    every["radius"] = every["radius"].map("{:g}".format).replace("nan", "all")
    cells = "difference ratio logit_ratio p_adjusted a7_overturn violated"
    for rule, meaning in RULES.items():
        if len(rows := every[every["rule"] == rule]):
            yield Heading(f"The {rule} rule", 3)
            yield _prose(stored, meaning)
            primary, others = rows[rows["primary"]], rows[~rows["primary"]]
            yield table("Primary tests", primary, f"intervention {cells} verdict reason")
            names = f"intervention radius {cells} why"
            yield table("By radius and dataset", others, names, folded=True)
    caption = "Conventional tests of the primary differences, unadjusted and ignoring the factors"
    names = " ".join(["intervention rule p_value", *tables.CONVENTIONAL])
    yield table(caption, every[every["primary"]], names, folded=True)


def _hypotheses(stored: Stored) -> Iterator[Block]:
    claims = "; ".join(f"{h.name}, {h.claim}" for h in HYPOTHESES)
    yield Text(
        f"The paper's §3.5 proposes: {claims}. Each predicts the sign of α's slope on some distances "
        "between the moved distractor d′, the subject s, the verb v, and the projections p′s and p′d "
        "of d′ on the lines from v to s and to the unmoved distractor d. Slopes are taken within items, "
        "over the targeted arms, adjusted for δ but not for each other. The gap's slopes decide Q1."
    )
    main = stored.of_headline("hypotheses")
    if main["p_value"].isna().all():
        yield Text(f"They cannot be tested: {main['reason'].iloc[0]}.")
        return
    names = "hypothesis outcome distance predicted_sign slope p_adjusted why"
    yield table(f"Slopes for {tables.scope(stored.headline)}", main, names)
    yield table("Slopes by dataset", stored.tables["hypotheses"], names, folded=True)


def checks_figure(name: str, rows: pd.DataFrame) -> Iterator[Block]:
    """`rows` are one assumption's."""
    if (checks := rows[rows["check"] != "overall"])["ci_low"].notna().any():
        caption = f"The checks of {rows['assumption'].iloc[0]}, with 95% intervals."
        if checks["check"].str.contains(": ").any():
            caption += " Several marks in a row are the arms or radii, in assumptions.csv's order."
        yield Picture(name, caption, partial(figures.assumption, checks))


def _assumptions(stored: Stored) -> Iterator[Block]:
    yield tables.assumptions(stored)
    yield _prose(
        stored,
        "Each assumption restricts some quantities to a range, margin included. It is supported when "
        "every interval lies inside its range, violated when one lies wholly outside after Holm's "
        "correction, untestable when the samples lack what it needs, and otherwise inconclusive. "
        "N_h is number decoded from a whole vector, N from the subspace and N⊥ from the rest, with 0 "
        "for the subject's number and 1 for the distractor's. β_s and β_d are the rises in error when "
        "the subject's or the distractor's vector takes the wrong number.",
    )
    every, statements = stored.tables["assumptions"], stored.tables["statements"]
    if len(stored.samples["datasets"]) > 1:
        overall = every[every["check"] == "overall"]
        yield table("By dataset", overall, "assumption verdict reason", folded=True)
    for index, a in enumerate(statements.merge(stored.overall_checks).itertuples(), start=1):
        yield Heading(f"{a.assumption}: {a.verdict}", 3)
        yield Text(a.statement)
        yield Text(a.model, "formula")
        rows = every[every["assumption"] == a.assumption]
        yield from checks_figure(f"assumption-{index}", rows)
        names = "check estimate p_adjusted verdict reason"
        yield table(f"The checks of {a.assumption}", rows, names, folded=True)


def _curves(stored: Stored) -> Iterator[Block]:
    points = stored.tables["curves"]
    if len(stored.samples["datasets"]) == 1:
        points = points[points["dataset"] != POOLED]
    present = "; ".join(f"{m}, {METRIC_MEANINGS[m]}" for m in points["metric"].unique())
    yield _prose(
        stored,
        "Each point is one arm at one radius, with a 95% interval clustered as above. The intervals "
        "include the differences between sentences, which the paired tests remove, so they overlap "
        f"far more than those tests suggest. Identity is no intervention. The metrics are: {present}.",
    )
    for distance, label in AXES.items():
        if distance in points and points[distance].notna().any():
            figure = PAPER_FIGURES.get(distance)
            like = f", as in the paper's Figure {figure}" if figure else ""
            rows = points if like else points[points["dataset"] == stored.headline]
            name, caption = f"error-{distance}".replace("_", "-"), f"Error against {label}{like}."
            draw = partial(figures.curves, rows, distance, label)
            yield Picture(name, caption, draw, folded=distance != "delta", raster=True)


def _words(stored: Stored) -> Iterator[Block]:
    words = stored.tables["words"]
    if words.empty:
        yield Text(
            "There are none to show: the samples have no text, no sd or pmv, or no error under identity."
        )
        return
    yield Text(
        "PMI (pointwise mutual information) is the log of how many times likelier an error is when a "
        "sentence has the word, with no intervention and with Laplace's smoothing. Smoothing lifts "
        "rare words even when they never go with an error, so words are ranked by the lower end of "
        "the interval. Intervals treat sentences as independent and are not corrected for the number "
        "of words: read them as leads."
    )
    top = words[words["errors"] >= MIN_ERRORS].sort_values("ci_low", ascending=False, kind="stable")
    caption = f"The words most clearly tied to errors, of those with at least {MIN_ERRORS}"
    names = "dataset metric word errors sentences PMI"
    yield table(caption, top.head(10), names)
    yield table("Every word", words, names, folded=True)


def _of_fit(stored: Stored, blocks: Iterator[Block]) -> Iterator[Block]:
    for x in blocks:
        yield replace(x, text=plain.about(stored.feature, x.text)) if isinstance(x, Text) else x


def _sizes(stored: Stored) -> Iterator[Block]:
    """The regression's warnings stand here, since the opening does not rest on it."""
    yield from warnings(stored.steps["fit"]["warnings"])
    yield from _of_fit(stored, fit_sections.sizes(stored))


def main_blocks(stored: Stored) -> Iterator[Block]:
    """The figure and the table that stand beneath the opening."""
    yield from _rivals_figure(stored) if len(stored.rivals) else arms_figure(stored, stored.gaps)
    yield from tables.primary(stored)
    yield from scope(stored.tables["answers"])


def report_blocks(stored: Stored) -> list[Block]:
    notes, fit = list(stored.samples["notes"]), stored.steps.get("fit")
    if fit and fit["sampled"] and not fit["converged"]:
        notes.append(
            "The regression did not converge. Nothing above rests on it, but do not quote its sizes."
        )
    main = list(main_blocks(stored)) if "compare" in stored.steps else []
    if missing := [f"{what} ({step})" for step, what in STEPS.items() if step not in stored.steps]:
        main += [Text(f"Not computed: {listed(missing)}. “causalprobe analyze” runs every step.")]
    parts = (
        ("compare", "The answers, with their evidence", _answers(stored)),
        ("fit", "Sizes, by regression", _sizes(stored)),
        ("compare", "Every comparison", _comparisons(stored)),
        ("compare", "The paper's hypotheses", _hypotheses(stored)),
        ("check", "The paper's assumptions", _assumptions(stored)),
        ("fit", "Checks of the regression", _of_fit(stored, fit_sections.criticism(stored))),
        ("compare", "Error against distance", _curves(stored)),
        ("compare", "Problem words", _words(stored)),
    )
    return page(
        summary(stored),
        notes,
        main,
        section("The terms used below", _terms(stored)),
        *(section(name, blocks) for step, name, blocks in parts if step in stored.steps),
        section("Methods and settings", methods(stored)),
    )
