"""The report of `circuit`: the claims in words, then the circuit among its random rivals."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.circuits.analysis import ABLATIONS, NECESSARY, NEEDED
from causalprobe.files.results import Columns
from causalprobe.inference.deciding import times_the_data
from causalprobe.reporting.blocks import (
    Block,
    Picture,
    Table,
    intervals,
    is_open,
    p_values,
    page,
    section,
    skew_risks,
    verdicts,
)
from causalprobe.reporting.family import scope, why_open
from causalprobe.reporting.phrases import counted, model_named, percent
from causalprobe.reporting.stored import EveryRecord, Record, ResultFiles, example_table, method

COLUMNS = """dataset claim group ablation estimate ci_low ci_high p_adjusted verdict reason
prompt_error prompt_error_low prompt_error_high m_model m_empty m_circuit items covers held_fixed
in_each skew_risk""".split()
_TEXTS = "dataset group claim ablation verdict reason covers held_fixed in_each skew_risk".split()
_IS = {"yes": "is", "no": "is not", "undecided": "may or may not be"}
_METHOD = (
    "Sites of the circuit's kinds were ablated. Each estimate "
    "is a change in the mean logit difference, over that between the model and the empty circuit, "
    "with Fieller's interval. A circuit is sufficient if it keeps 1 ± {margin:g}. It is necessary if "
    f"ablating it takes away over {NECESSARY:g}. A group is needed if it adds or takes away over "
    f"{NEEDED:g}, with Bonferroni's correction. A circuit is specific if its error is below the "
    "random circuits' mean, and its rank among them gives p ≤ 0.05. A verdict stands only where "
    "both ablations agree. A circuit that was found on these items is flattered by them."
)


class _ClaimsRecord(EveryRecord):
    margin: float
    name: str
    circuit: list[list[str]]
    random: list[list[float]]  # for each ablation, how sufficient each random circuit is


def _under_both(claims: pd.DataFrame, margin: float) -> Iterator[pd.Series]:
    """Each claim's verdict, with `needs`: the multiple of the data that would decide it."""
    bounds = {
        "sufficient": (1 - margin, 1 + margin),
        "necessary": [NECESSARY],
        "needed": (-NEEDED, NEEDED),
        "specific": [0],
    }
    for (claim, _), rows in claims.groupby(["claim", "group"], sort=False):
        each, both, own = rows[:-1], rows.iloc[-1].copy(), bounds[str(claim)]
        tests = (claims["claim"] == claim).sum() // len(rows)
        undecided = each[is_open(each)]
        ends = undecided[["estimate", "ci_low", "ci_high"]].to_numpy()
        # The verdict's interval is wider than these, so it may cross a bound that they clear.
        needed = [np.fmax(1, times_the_data(x, low, high, own, tests)) for x, low, high in ends]
        is_noise = undecided["reason"].str.startswith("only part").all()
        would_agree = all((each["estimate"] > bound).nunique() == 1 for bound in own)
        both["needs"] = max(needed, default=np.nan) if is_noise and would_agree else np.nan
        if len(undecided) == len(each):
            both["reason"] = undecided["reason"].iloc[0]
        yield both


def _answer(claims: pd.DataFrame, both: pd.DataFrame, record: Record) -> Iterator[Iterable[str]]:
    def verdict(claim: str) -> str:
        return _IS[both["verdict"][both["claim"] == claim].iloc[0]]

    def shares(claim: str, column: str = "estimate") -> str:
        swap, mean, _ = map(percent, claims[column][claims["claim"] == claim])
        return f"{swap} under swap ablation and {mean} under mean ablation"

    def if_open(claim: str) -> Iterator[str]:
        if len(rows := both[(both["claim"] == claim) & is_open(both)]):
            count = f" for {counted(len(rows), 'group')}" * (claim == "needed")
            yield f"The verdict, which needs both ablations to agree, is open{count}."
            yield from why_open(rows, list(rows["needs"]))

    yield [
        f"The circuit {verdict(claim)} {claim}."
        for claim in ("sufficient", "necessary", "specific")
    ]
    yield [
        "To ablate a site is to replace its activation.",
        "Swap ablation puts in the corrupted prompt's, and mean ablation an average.",
        "Each share below is of the logit difference that is lost when all such sites are ablated.",
    ]
    yield [
        f"On its own, a sufficient circuit keeps 100% ± {percent(record['margin'])}.",
        f"This one keeps {shares('sufficient')}.",
        *if_open("sufficient"),
        f"Errors cancel in a mean, and a single prompt is off by {shares('sufficient', 'prompt_error')}.",
    ]
    yield [
        f"Ablating a necessary circuit takes away over {percent(NECESSARY)}.",
        f"Ablating this one takes away {shares('necessary')}.",
        *if_open("necessary"),
    ]
    rivals = len(record["random"][0])
    yield [
        f"A specific circuit comes closer to the model than {rivals} random ones of its shape.",
        *if_open("specific"),
    ]
    needed = both["verdict"][both["claim"] == "needed"]
    yes, no, groups = (needed == "yes").sum(), (needed == "no").sum(), counted(len(needed), "group")
    yield [
        f"A group of its sites is needed if dropping it moves the share by over {percent(NEEDED)}.",
        f"Of its {groups}, {yes} proved needed and {no} proved not to be.",
        *if_open("needed"),
    ]


def _summary(claims: pd.DataFrame, both: pd.DataFrame) -> Table:
    cells = {"Claim": [*(both["claim"] + ": " + both["group"]).str.removesuffix(": ")]}
    each = {name: claims[claims["ablation"] == name] for name in ABLATIONS}
    cells |= {f"{name.capitalize()} [95%]": intervals(x, "estimate") for name, x in each.items()}
    cells["Adjusted p"] = p_values(pd.Series(np.max([x["p_adjusted"] for x in each.values()], 0)))
    caption = "The claims under each ablation. The p-value is small where a claim holds under both"
    return Table(caption, pd.DataFrame(cells | verdicts(both, both["needs"])), name="claims")


def _document(claims: pd.DataFrame, record: Record) -> list[Block]:
    pooled = claims[claims["dataset"] == claims["dataset"].iloc[0]]
    both = pd.DataFrame(_under_both(pooled, record["margin"]))

    def draw() -> Any:
        from causalprobe.reporting.family_figures import among_draws  # matplotlib is slow to import

        rows = pooled.head(2).set_axis([f"{name} ablation" for name in ABLATIONS])
        axis = "share kept: 0 is the empty circuit, and 1 the model"
        return among_draws(rows, record["random"], "circuit", axis, 1, record["margin"])

    figure = Picture("circuit", "The circuit among random circuits of its shape.", draw)
    every = claims[[*COLUMNS[:4], "verdict", "reason"]].rename(columns=str.capitalize)
    every.insert(4, "Estimate [95%]", intervals(claims, "estimate"))
    every.insert(5, "Adjusted p", p_values(claims["p_adjusted"]))
    sites = pd.DataFrame(record["circuit"], columns=["Site", "Region", "Group"])
    design = (
        f"In {model_named(record['model'])}, a circuit of {counted(len(sites), 'site')} was tested on "
        f"{counted(pooled['items'].iloc[0], 'item')}, against {len(record['random'][0])} random circuits."
    )
    return page(
        _answer(pooled, both, record),
        record["warnings"],
        [figure, _summary(pooled, both), *scope(pooled), *example_table(record)],
        section(
            "Evidence",
            [Table("Every row", every.assign(**skew_risks(claims))), Table(record["name"], sites)],
        ),
        method([design, _METHOD.format(**record)], pooled, record),
    )


_KINDS = Columns(_TEXTS[:2], _TEXTS[2:], [name for name in COLUMNS if name not in _TEXTS])
CLAIMS = ResultFiles(
    "claims", 1, _KINDS, _ClaimsRecord, "A circuit in {model}", _document, ["circuit"]
)
render = CLAIMS.render
