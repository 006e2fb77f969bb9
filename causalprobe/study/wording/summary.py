"""What the study found, in at most five plain sentences, from whatever has been computed."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from causalprobe.reporting.blocks import rounded
from causalprobe.reporting.phrases import counted, listed, short_name
from causalprobe.study.analysis.contrasts import SHARE_MARGIN
from causalprobe.study.analysis.rules import GAP
from causalprobe.study.analysis.verdicts import DIRECTIONS, Answer, Change, Support
from causalprobe.study.arms import MATCH_PCA, MATCH_SUBJECT
from causalprobe.study.stored import Stored
from causalprobe.study.wording import plain

MAX_DOUBTS = 4
OUTDATED = (
    "These results are from an earlier release, which counted neither templates nor probes and "
    "looked at one scale, so they may be wrong: “causalprobe analyze” redoes them."
)
MAX_EXAMPLE = 120  # characters


def _answer(stored: Stored, part: str) -> tuple[Answer, str]:
    row = stored.tables["answers"].set_index("part").loc[part]
    return Answer(row["answer"]), row.get("why_undecided", "the evidence does not decide it")


def primary_gaps(stored: Stored) -> pd.DataFrame:
    rows = stored.tables["comparisons"]
    return rows[rows["primary"].astype(bool) & (rows["rule"] == GAP.name)]


def leading_arm(stored: Stored) -> pd.Series | None:
    """The largest change that has a direction; failing that, the largest."""
    if (rows := primary_gaps(stored).dropna(subset="ratio")).empty:
        return None
    directed = rows[rows["verdict"].isin(DIRECTIONS)]
    rows = directed if len(directed) else rows
    return rows.loc[rows["ratio"].clip(lower=1e-9).map(math.log).abs().idxmax()]


def _tally(verdicts: pd.Series) -> str:
    words = {Change.HIGHER: "strengthen", Change.LOWER: "weaken"}
    counts = {word: int((verdicts == change).sum()) for change, word in words.items()}
    return listed(f"{n} {word}{'s' * (n == 1)}" for word, n in counts.items() if n)


def _what_was_found(stored: Stored) -> str:
    answer, why = _answer(stored, "q1-changes")
    probe = "a placebo probe's" if stored.manifest.get("placebo") else "the"
    model = (
        f"{short_name(stored.manifest['model']['name'])}'s"
        if "model" in stored.manifest
        else "the model's"
    )
    moving = f"moving a distracting noun within {probe} subspace"
    pull = f"how hard it pulls {model} prediction toward the wrong {stored.feature}"
    if answer == Answer.UNDECIDED:
        return f"It is not settled whether {moving} changes {pull}, because {why}."
    effect = "changes" if answer == Answer.YES else "makes little or no difference to"
    return f"{moving.capitalize()} {effect} {pull}{_against_other_subspaces(stored)}."


def rivals(stored: Stored) -> pd.DataFrame:
    """Those that have a ratio. Results from before the rivals have no such table."""
    if "rivals" not in stored.tables:
        return pd.DataFrame(columns=["rival"])
    return stored.of_headline("rivals").dropna(subset="ratio")


def _against_other_subspaces(stored: Stored) -> str:
    """Only the move onto the subject is also made in other subspaces."""
    answer, why = _answer(stored, "q1-special")
    verdict = primary_gaps(stored).set_index("intervention")["verdict"].get(MATCH_SUBJECT)
    if _answer(stored, "q1-changes")[0] != Answer.YES or verdict not in DIRECTIONS:
        return ""
    pca = rivals(stored).set_index("rival").get("ratio_high", {}).get(MATCH_PCA, math.nan)
    if answer == Answer.NO and pca < stored.steps["compare"]["margins"]["ratio"][1]:
        return (
            ", but that subspace is not special: moved toward the subject in the top principal "
            "components, the noun pulls about as hard or harder"
        )
    also = "" if math.isnan(pca) else " and pulls less in the top principal components"
    return {
        Answer.YES: f", and a move onto the subject does less in a random subspace{also}",
        Answer.NO: ", but a move onto the subject does about as much in a random subspace",
        Answer.UNDECIDED: f", though a move onto the subject may do as much in another subspace ({why})",
    }[answer]


def _how_large(stored: Stored) -> Iterator[str]:
    if (lead := leading_arm(stored)) is None:
        rows = stored.tables["comparisons"]
        rows = rows[rows["primary"].astype(bool) & rows["verdict"].isin(DIRECTIONS)]
        if len(rows := rows.drop_duplicates(["intervention", "verdict"])):
            tally = _tally(rows["verdict"])
            yield f"The paper's own rules give no size, but by them {tally} the pull, of the targeted moves."
        return
    rows, tally = primary_gaps(stored), ""
    if len(rows) > 1 and lead["verdict"] in DIRECTIONS:
        tally = f"; of {len(rows)} targeted moves {_tally(rows['verdict'])} the pull, this one most"
    elif len(rows) > 1:
        tally = f"; of {len(rows)} targeted moves none clearly changes the pull"
    ratio, low, high = rounded(lead["ratio"], lead["ratio_low"], lead["ratio_high"])
    scale = ""
    if stored.samples["metric"] == "logit":
        scale = ", in log-odds"
    elif lead["verdict"] == Change.INCONCLUSIVE and pd.notna(other := lead["logit_ratio"]):
        scale = f"; {other:.2f} times in log-odds"
    yield (
        f"Moved {plain.move(lead['intervention'])}, the noun pulls {ratio} times as hard as after a "
        f"random move of the same length (95% interval {low} to {high}{scale}){tally}."
    )


def _size(stored: Stored, name: str) -> Any:
    """The plain estimate, where it has an interval."""
    if "sizes" in stored.tables:
        rows = stored.of_headline("sizes").query("quantity == @name")
    elif "parameters" in stored.tables:
        rows = stored.of_headline("parameters").query("parameter == @name")
        rows = rows.assign(
            estimate=rows["plain"], ci_low=rows["plain_low"], ci_high=rows["plain_high"]
        )
    else:
        return None
    return next(rows.dropna(subset=["estimate", "ci_low"]).itertuples(), None)


def _percent(row: Any) -> tuple[str, str, str]:
    return rounded(100 * row.estimate, 100 * row.ci_low, 100 * row.ci_high)


def _use(stored: Stored) -> str:
    answer, why = _answer(stored, "q2-used")
    held = f"the {stored.feature} held in the subspace"
    return {
        Answer.YES: f"the model uses {held}",
        Answer.NO: f"the model makes little or no use of {held}",
        Answer.UNDECIDED: f"whether the model uses {held} is not settled, because {why}",
    }[answer]


def _share(stored: Stored) -> Iterator[str]:
    clauses, bar = [], ""
    if alpha := _size(stored, "alpha"):
        size = "{} percentage points of error (95% interval {} to {})".format(*_percent(alpha))
        if gamma := _size(stored, "gamma"):
            size += ", and the subspace carries {}% of that ({}% to {}%)".format(*_percent(gamma))
            bar = f"with the bar at {SHARE_MARGIN:.0%}, "
        clauses.append(f"the distracting noun's vector adds {size}")
    if "compare" in stored.steps:
        clauses.append(bar + _use(stored))
    if sentence := "; ".join(clauses):
        yield f"{sentence[0].upper()}{sentence[1:]}."


def _assumptions(stored: Stored) -> str:
    verdicts = stored.overall_checks()["verdict"]
    held, rejected = ((verdicts == x).sum() for x in (Support.SUPPORTED, Support.VIOLATED))
    return (
        f"Of the study's {len(verdicts)} assumptions, the data support {held} and reject {rejected}; "
        f"{len(verdicts) - held - rejected} are left open."
    )


def findings(stored: Stored) -> list[str]:
    """At most three sentences."""
    if "compare" in stored.steps and stored.samples.get("mixed"):  # an average's size would mislead
        return [_what_was_found(stored)]
    if "compare" in stored.steps:
        return [_what_was_found(stored), *_how_large(stored), *_share(stored)]
    checked = [_assumptions(stored)] if "check" in stored.steps else []
    return [*_share(stored), *checked] or ["These samples measure none of the study's effects."]


def _scope(stored: Stored) -> str:
    samples = stored.samples
    varied = {name: count for name, count in samples["factors"].items() if count > 1}
    counts = stored.steps.get("compare", {}).get("covers", varied)
    over = [plain.levels(*pair) for pair in counts.items()]
    over = over or [counted(sum(samples["datasets"].values()), "item")]
    example = samples.get("example") or ""
    such = f", in sentences such as “{example}”" if 0 < len(example) <= MAX_EXAMPLE else ""
    fixed = [plain.LEVELS[name][0] for name in plain.LEVELS if name not in counts]
    others = " or ".join([", ".join([*fixed, "layer"]), "model"])
    source = "simulated results" if "simulation" in stored.manifest else "results"
    return (
        f"The {source} generalise over {listed(over)}{such}, but say nothing of another {others}."
    )


def _of_spread(stored: Stored) -> Iterator[str]:
    lead = leading_arm(stored)
    if lead is None or lead["verdict"] not in DIRECTIONS or "spread" not in stored.tables:
        return
    rows = stored.tables["spread"]
    rows = rows[rows["intervention"] == lead["intervention"]]
    for factor in ("template", "probe"):
        own = rows[rows["factor"] == factor]
        if (own["verdict_without"] != lead["verdict"]).any():
            yield f"that change rests on a single {plain.LEVELS[factor][0]}"
        elif against := int((own["effect"] * lead["estimate"] < 0).sum()):
            yield f"{against} of the {plain.levels(factor, len(own))} go{'es' * (against == 1)} the other way"


def _rejected(stored: Stored) -> Iterator[str]:
    violated = stored.violated() or {}
    parts = ("q1-changes", "q2-used")
    names = list(
        dict.fromkeys(x for part in parts for x in violated.get((stored.headline, part), ()))
    )
    if names:
        ours = plain.ASSUMED.get(names[0])
        claim = f"that {plain.about(stored.feature, ours)}" if ours else f"“{names[0]}”"
        more = f", and {counted(len(names) - 1, 'other')}" if len(names) > 1 else ""
        yield f"the data reject the study's assumption {claim}{more}"


def _untested(stored: Stored) -> Iterator[str]:
    if "check" not in stored.steps:
        yield "they rest on assumptions that “causalprobe check” has yet to test"
        return
    verdicts = stored.overall_checks()["verdict"]
    if count := int(verdicts.isin([Support.UNTESTABLE, Support.INCONCLUSIVE]).sum()):
        yield f"the data leave {count} of the study's {len(verdicts)} assumptions open"


def _doubts(stored: Stored) -> Iterator[str]:
    """The gravest first."""
    if stored.manifest.get("placebo"):
        yield "the probe is a placebo, so they are no evidence about syntax"
    if count := len(stored.samples["notes"]):
        yield f"there {'is a warning' if count == 1 else f'are {count} warnings'} below"
    if "compare" not in stored.steps:
        return
    if len(rivals(stored)) and _answer(stored, "q1-specific")[0] != Answer.YES:
        yield "a move onto the subject is not shown to pull harder than one toward another noun"
    yield from _rejected(stored)
    yield from _untested(stored)
    yield from _of_spread(stored)
    if not stored.samples.get("second_scale"):
        yield "errors were seen on one scale only"


def summary(stored: Stored) -> list[str]:
    doubts = list(_doubts(stored))[:MAX_DOUBTS] or ["other sentences may behave otherwise"]
    last = f"What could overturn them: {'; '.join(doubts)}."
    if stored.outdated:
        return [OUTDATED, *findings(stored), last]
    if (
        "compare" in stored.steps
        and stored.tables["comparisons"].query("primary")["p_value"].isna().all()
    ):
        return findings(stored)  # nothing was tested, so nothing generalises
    return [*findings(stored), _scope(stored), last]
