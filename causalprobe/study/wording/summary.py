"""What the study found, in plain sentences, from whatever has been computed."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from causalprobe.inference.claims import Shown
from causalprobe.inference.deciding import times_the_data
from causalprobe.reporting.blocks import with_ends
from causalprobe.reporting.phrases import brief, counted, what_would_decide
from causalprobe.study.analysis.contrasts import SHARE_MARGIN
from causalprobe.study.analysis.verdicts import DIRECTIONS, Change, Support
from causalprobe.study.arms import MATCH_OTHER, MATCH_PCA, MATCH_SUBJECT
from causalprobe.study.stored import Stored
from causalprobe.study.wording import plain

OUTDATED = (
    "These results are from an earlier release, and may be wrong.",
    "It counted neither templates nor probes, and looked at one scale.",
    "“causalprobe analyze” redoes them.",
)
MAX_EXAMPLE = 25  # words


def _leading_arm(stored: Stored) -> pd.Series | None:
    """The largest change that has a direction; failing that, the largest."""
    if (rows := stored.gaps.dropna(subset="ratio")).empty:
        return None
    directed = rows[rows["verdict"].isin(DIRECTIONS)]
    rows = directed if len(directed) else rows
    return rows.loc[rows["ratio"].clip(lower=1e-9).map(np.log).abs().idxmax()]


def _sizes(stored: Stored) -> pd.DataFrame:
    """The plain estimates that have an interval, by quantity. The first format's are the fit's."""
    ends, rows = ["estimate", "ci_low", "ci_high"], pd.DataFrame(columns=range(3))
    if "sizes" in stored.tables:
        rows = stored.of_headline("sizes").set_index("quantity")[ends]
    elif "parameters" in stored.tables:
        rows = stored.of_headline("parameters").set_index("parameter")
        rows = rows[["plain", "plain_low", "plain_high"]]
    return rows.set_axis(ends, axis=1).dropna()


def to_clear(row: pd.Series, bounds: Iterable[float], tests: int = 1) -> float:
    """The multiple of the data at which a ratio clears `bounds`, on the same side on both scales."""
    names = [name for name in ("ratio", "logit_ratio") if pd.notna(row.get(name))]
    if any(len({row[name] > bound for name in names}) > 1 for bound in bounds):
        return np.inf
    ends = ((row[x], row[f"{x}_low"], row[f"{x}_high"]) for x in names)
    return pd.Series([times_the_data(*own, bounds, tests) for own in ends], dtype=float).max()


def _data_needed(stored: Stored, part: str) -> float:
    """NaN, where no stored interval tells."""
    low, high = stored.margins
    if part == "q1-changes":  # yes needs one move beyond the margins, and no needs all within
        rows = stored.gaps
        needed = pd.Series([to_clear(x, (low, high), len(rows)) for _, x in rows.iterrows()])
        is_beyond = ((rows["ratio"] < low) | (rows["ratio"] > high)).to_numpy()
        return needed[is_beyond].min() if is_beyond.any() else needed.max()
    if part == "q2-used" and "gamma" in (sizes := _sizes(stored)).index:
        value, lowest, highest = sizes.loc["gamma"]
        return times_the_data(value, lowest, highest, (-SHARE_MARGIN, SHARE_MARGIN))
    rival = {"q1-specific": MATCH_OTHER, "q1-special": MATCH_PCA}.get(part)
    rows = stored.rivals[stored.rivals["rival"] == rival]
    if part == "q1-special":  # a yes would also need the random subspace, which has no table
        rows = rows[rows["ratio"] < high]
    return to_clear(rows.iloc[0], [high]) if len(rows) else np.nan


def _answer(stored: Stored, part: str) -> Shown:
    answers = stored.tables["answers"].set_index("part")["answer"]
    return Shown(answers.get(part, Shown.UNDECIDED))


def what_would_settle(stored: Stored, part: str) -> Iterator[str]:
    row = stored.tables["answers"].set_index("part").loc[part]
    if (why := row.get("why_undecided")) and plain.is_noise(why):
        yield from what_would_decide([_data_needed(stored, part)], str(row["covers"]))


def undecided(stored: Stored, part: str) -> Iterator[str]:
    if why := stored.tables["answers"].set_index("part").loc[part].get("why_undecided"):
        yield f"That is because {why}."
        yield from what_would_settle(stored, part)


def _headline(stored: Stored) -> Iterator[str]:
    subspace = f"{'a placebo' if stored.manifest.get('placebo') else 'the'} probe's subspace"
    responds = f"to where a noun lies in {subspace}"
    yield {
        Shown.YES: f"The model responds {responds}.",
        Shown.NO: f"The model responds little or not at all {responds}.",
        Shown.UNDECIDED: f"It is not settled whether the model responds {responds}.",
    }[_answer(stored, "q1-changes")]
    if _is_rivalled(stored):
        yield {
            Shown.YES: "It responds less in the other subspaces that were tried.",
            Shown.NO: "But that subspace is not special.",
            Shown.UNDECIDED: "It may respond as much in another subspace.",
        }[_answer(stored, "q1-special")]
    if stored.manifest.get("placebo"):
        yield "A placebo learned meaningless trees, so this is no evidence about syntax."


def _is_rivalled(stored: Stored) -> bool:
    """Only the move onto the subject is also made in other subspaces."""
    verdict = stored.gaps.set_index("intervention")["verdict"].get(MATCH_SUBJECT)
    return _answer(stored, "q1-changes") == Shown.YES and verdict in DIRECTIONS


def _design(stored: Stored) -> Iterator[str]:
    yield "These samples are simulated." * ("simulation" in stored.manifest)
    yield "A probe is a linear map that reads a word's vector, and its subspace is the part it reads."
    yield f"In each sentence, one word must agree with the subject in {stored.feature}."
    yield "A distracting noun pulls the model toward that word's wrong form."
    if 0 < len((example := stored.samples.get("example") or "").split()) <= MAX_EXAMPLE:
        yield f"One sentence is “{example}”.".replace(".”.", ".”")
    yield "The study moves the distracting noun's vector within the subspace, and measures its pull."


def _tally(verdicts: pd.Series) -> str:
    counts = {"strengthen": sum(verdicts == Change.HIGHER), "weaken": sum(verdicts == Change.LOWER)}
    return " and ".join(counted(n, f"{verb}s", verb) for verb, n in counts.items() if n)


def _how_large(stored: Stored) -> Iterator[str]:
    if (lead := _leading_arm(stored)) is None:
        rows = stored.tables["comparisons"].query("primary")
        if tally := _tally(rows.drop_duplicates(["intervention", "verdict"])["verdict"]):
            yield f"By the paper's own rules, which give no size, {tally} the pull of the moves tried."
        return
    hard = " times as hard as after a random move of the same length"
    size = with_ends(*lead[["ratio", "ratio_low", "ratio_high"]], after=hard)
    yield f"Moved {plain.move(lead['intervention'])}, the noun pulls {size}."
    if stored.samples["metric"] == "logit":
        yield "That is in log-odds."
    elif lead["verdict"] == Change.INCONCLUSIVE and pd.notna(other := lead.get("logit_ratio")):
        yield f"In log-odds it is {other:.2f} times."
    if len(rows := stored.gaps) > 1:
        tally = _tally(rows["verdict"]) or "none clearly changes"
        yield f"Of the {len(rows)} moves that were tried, {tally} the pull."


def _against_rivals(stored: Stored) -> Iterator[str]:
    if not _is_rivalled(stored):
        return
    answer = _answer(stored, "q1-special")
    pca = stored.rivals.set_index("rival")["ratio_high"].get(MATCH_PCA, np.nan)
    components = "the top principal components, the directions in which vectors vary most"
    if answer == Shown.NO and pca < stored.margins[1]:
        yield f"But the noun pulls about as hard or harder when moved toward the subject in {components}."
    elif answer == Shown.NO:
        yield "But a move onto the subject does about as much in a random subspace."
    elif answer == Shown.YES:
        yield "A move onto the subject does less in a random subspace."
        yield f"The noun also pulls less when moved in {components}." * pd.notna(pca)
    else:
        yield "It is not settled whether a move onto the subject does less in other subspaces."
        yield from undecided(stored, "q1-special")


def _share(stored: Stored) -> Iterator[str]:
    if "alpha" in (sizes := 100 * _sizes(stored)).index:
        size = with_ends(*sizes.loc["alpha"], after=" percentage points of error")
        if "sizes" not in stored.tables and stored.steps["fit"]["variant"] == "logistic":
            size = with_ends(*sizes.loc["alpha"] / 100, after=" to the log-odds of an error")
        yield f"Left where it is, the noun's vector adds {size}."
        if "gamma" in sizes.index:
            yield f"The subspace carries {with_ends(*sizes.loc['gamma'], unit='%', after=' of that')}."
    if "compare" in stored.steps:
        held = f"the {stored.feature} held in the subspace"
        bar = f", which would take a share above {SHARE_MARGIN:.0%}" * ("gamma" in sizes.index)
        yield {
            Shown.YES: f"The model uses {held}{bar.replace('would take', 'takes')}.",
            Shown.NO: f"The model makes little or no use of {held}{bar}.",
            Shown.UNDECIDED: f"It is not settled whether the model uses {held}{bar}.",
        }[_answer(stored, "q2-used")]
        yield from undecided(stored, "q2-used")


def _checked(stored: Stored) -> Iterator[str]:
    verdicts = stored.overall_checks["verdict"]
    held, rejected = ((verdicts == x).sum() for x in (Support.SUPPORTED, Support.VIOLATED))
    yield f"Of the study's {len(verdicts)} assumptions, the data support {held} and reject {rejected}."
    if left := len(verdicts) - held - rejected:
        yield f"They leave {left} open."


def _doubts(stored: Stored) -> Iterator[str]:
    if "check" not in stored.steps:
        yield "These results rest on assumptions that “causalprobe check” has yet to test."
    else:
        yield from _checked(stored)
    parts = ("q1-changes", "q2-used")
    if names := [name for part in parts for name in stored.violated[stored.headline, part]]:
        ours = plain.ASSUMED.get(names[0])
        claim = f"that {plain.about(stored.feature, ours)}" if ours else f"“{brief(names[0])}”"
        yield f"Some answers rest on the rejected assumption {claim}."
    if len(stored.rivals) and _answer(stored, "q1-specific") != Shown.YES:
        yield "A move onto the subject is not shown to pull harder than one toward another noun."
    yield from _of_spread(stored)
    if not stored.samples.get("second_scale"):
        yield "Errors were seen on one scale only."
    yield "Nothing here speaks for another layer or model."


def _of_spread(stored: Stored) -> Iterator[str]:
    lead = _leading_arm(stored)
    if lead is None or lead["verdict"] not in DIRECTIONS or "spread" not in stored.tables:
        return
    rows = stored.tables["spread"]
    for factor in ("template", "probe"):
        own = rows[(rows["intervention"] == lead["intervention"]) & (rows["factor"] == factor)]
        if (own["verdict_without"] != lead["verdict"]).any():
            yield f"The largest change rests on a single {factor}."
        elif against := (own["effect"] * lead["estimate"] < 0).sum():
            yield f"The largest change is reversed in {against} of the {counted(len(own), factor)}."


def summary(stored: Stored) -> Iterator[Iterable[str]]:
    """Its paragraphs."""
    if "factors" not in stored.samples:  # the first format
        yield OUTDATED
    if "compare" not in stored.steps:
        checks = _checked(stored) if "check" in stored.steps else ()
        yield [*_share(stored), *checks] or ["These samples measure none of the study's effects."]
        return
    yield _headline(stored)
    yield _design(stored)
    is_mixed = stored.samples.get("mixed")  # an average's size would mislead
    found = [] if is_mixed else [*_how_large(stored), *_against_rivals(stored)]
    if _answer(stored, "q1-changes") == Shown.UNDECIDED:
        found += ["Whether any move changes the pull much is not settled."]
    yield [*found, *undecided(stored, "q1-changes")]
    if not is_mixed:
        yield _share(stored)
    yield _doubts(stored)
