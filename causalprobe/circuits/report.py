"""The report of `circuit`: the claims in words, then the circuit among its random rivals."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from causalprobe.circuits.analysis import ABLATIONS, NECESSARY, NEEDED
from causalprobe.files.results import Columns
from causalprobe.reporting.blocks import Block, Picture, Table, Text, intervals, page, section
from causalprobe.reporting.phrases import counted, percent, scope_sentences
from causalprobe.reporting.stored import EveryRecord, Record, ResultFiles, example_table

COLUMNS = """dataset claim group ablation estimate ci_low ci_high p_adjusted verdict reason
prompt_error prompt_error_low prompt_error_high m_model m_empty m_circuit items covers held_fixed
in_each""".split()
_TEXTS = "dataset group claim ablation verdict reason covers held_fixed in_each".split()
_IS = {"yes": "is", "no": "is not", "undecided": "may or may not be"}
_METHOD = (
    "In {model[name]} ({model[precision]}), sites of the circuit's kinds were ablated. Each estimate "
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


def _answer(claims: pd.DataFrame, record: Record) -> Iterator[str]:
    def verdict(claim: str) -> str:
        return f"The circuit {_IS[claims['verdict'][claims['claim'] == claim].iloc[-1]]} {claim}."

    def shares(claim: str, column: str = "estimate") -> str:
        swap, mean, _ = map(percent, claims[column][claims["claim"] == claim])
        return f"{swap} under swap ablation and {mean} under mean ablation"

    yield f"{verdict('sufficient')} Alone, it keeps {shares('sufficient')}."
    yield f"{verdict('necessary')} Ablating it takes away {shares('necessary')}."
    needed = claims.query("claim == 'needed' and ablation == 'both'")["verdict"]
    yes, no, groups = (needed == "yes").sum(), (needed == "no").sum(), counted(len(needed), "group")
    yield f"Of its {groups}, {yes} proved needed and {no} proved not to be."
    yield f"{verdict('specific')} A specific one beats {len(record['random'][0])} random circuits."
    yield f"Errors cancel in a mean. One prompt is off by {shares('sufficient', 'prompt_error')}."
    yield "Each share is of the logit difference that is lost when all such sites are ablated."
    yield "Swap ablation puts in the corrupted prompt's activation, and mean ablation an average."
    yield from scope_sentences(claims.iloc[0].to_dict())


def _summary(claims: pd.DataFrame) -> Table:
    *each, both = (claims[claims["ablation"] == name] for name in (*ABLATIONS, "both"))
    cells = {"Claim": [*both["claim"]], "Group": [*both["group"]]}
    for name, rows in zip(ABLATIONS, each, strict=True):
        cells[f"{name.capitalize()} [95%]"] = intervals(rows, "estimate")
        cells[f"By {name}"] = [*rows["verdict"]]
    return Table("The claims", pd.DataFrame(cells | {"Verdict": [*both["verdict"]]}), name="claims")


def _document(claims: pd.DataFrame, record: Record) -> list[Block]:
    pooled = claims[claims["dataset"] == claims["dataset"].iloc[0]]

    def draw() -> Any:
        from causalprobe.reporting.family_figures import among_draws  # matplotlib is slow to import

        rows = pooled.head(2).set_axis([f"{name} ablation" for name in ABLATIONS])
        axis = "share kept: 0 is the empty circuit, and 1 the model"
        return among_draws(rows, record["random"], "circuit", axis, 1, record["margin"])

    figure = Picture("circuit", "The circuit among random circuits of its shape.", draw)
    every = claims[[*COLUMNS[:4], "verdict", "reason"]].rename(columns=str.capitalize)
    every.insert(4, "Estimate [95%]", intervals(claims, "estimate"))
    sites = pd.DataFrame(record["circuit"], columns=["Site", "Region", "Group"])
    return page(
        _answer(pooled, record),
        record["warnings"],
        [figure, _summary(pooled), *example_table(record)],
        section("Evidence", [Table("Every row", every), Table(record["name"], sites)]),
        section("Method", [Text(_METHOD.format(**record), name="methods")]),
    )


_KINDS = Columns(_TEXTS[:2], _TEXTS[2:], [name for name in COLUMNS if name not in _TEXTS])
CLAIMS = ResultFiles("claims", 1, _KINDS, _ClaimsRecord, "A circuit in", _document, ["circuit"])
render = CLAIMS.render
