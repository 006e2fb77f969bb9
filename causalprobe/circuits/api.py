"""`circuit`: is this set of sites the mechanism?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.arguments import checks_types
from causalprobe.circuits.analysis import SUFFICIENT, Row, judged, under_both
from causalprobe.circuits.arms import CircuitJob, circuit_arms
from causalprobe.circuits.items import circuit_items, donor_groups, flattery, read_circuit
from causalprobe.circuits.report import CLAIMS, COLUMNS
from causalprobe.engine.language_model import LanguageModel
from causalprobe.errors import InputError
from causalprobe.files.header import column_names
from causalprobe.hashing import digest
from causalprobe.inference.judging import LEVEL_COLUMNS, Judge, mean_of
from causalprobe.inference.reasons import say
from causalprobe.prompts.items import ItemSource
from causalprobe.prompts.places import Places, places_table
from causalprobe.prompts.reading import ColumnNames, ItemTable
from causalprobe.prompts.scopes import Scope, scopes
from causalprobe.reporting.family import factor_warnings
from causalprobe.reporting.phrases import scope_columns
from causalprobe.reporting.stored import Published, run_record
from causalprobe.runs.sampling import sample_items
from causalprobe.runs.workers import open_workers
from causalprobe.settings import DEFAULT_MODEL, RESOURCES, in_range

IOI_CIRCUIT = RESOURCES / "ioi-circuit-wang-2022.csv"


@dataclass(frozen=True, repr=False, eq=False)
class CircuitClaims(Published):
    claims: pd.DataFrame  # as in claims.csv
    levels: pd.DataFrame  # as in levels.csv


def _rows(m: np.ndarray, groups: Sequence[str], scope: Scope, margin: float) -> Iterator[Row]:
    """From (ablations, arms, items)."""
    judge, m = Judge(scope.clusters, levels=scope.levels), m[..., scope.rows]
    R = mean_of(scope.clusters, m[0, 0] - m[0, 1])
    shared = {"dataset": scope.name, "items": R.n, "R": R}
    shared |= scope_columns(R, scope.fixed, judge.factors)
    for swap, mean in zip(*(judged(own, groups, judge, margin) for own in m), strict=True):
        for name, row in {"swap": swap, "mean": mean, "both": under_both(swap, mean)}.items():
            words = {"ablation": name, "verdict": str(row["verdict"]), "reason": say(row["reason"])}
            yield shared | row | words


@checks_types
def circuit(
    table: ItemTable | None = None,
    out: str | Path | None = None,
    *,
    sites: Places | None = None,
    task: str | None = None,
    items: int | None = None,
    columns: ColumnNames = None,
    chat: bool = False,
    random: int = 19,
    margin: float = SUFFICIENT,
    clusters: str | Sequence[str] = (),
    seed: int = 0,
    model: str | Path | LanguageModel = DEFAULT_MODEL,
    revision: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    batch_tokens: int | None = None,
    start_token: bool = True,
    start: str | None = None,
    scheduler: Any = None,
    format: str = "html",
    overwrite: bool = False,
) -> CircuitClaims:
    """Test whether `sites` are sufficient, necessary, each needed, and better than `random` circuits.

    The items are those that `patch` takes. `sites` is a table with `site, region, group`, a list, or
    a result of `patch`. Writes claims.csv and a report to `out`, by default runs/circuit.

    Example:
        circuit("ioi.csv", sites=["L9H9:answer", "L9H6:answer"], model="gpt2").claims
    """
    in_range("margin", margin, 0.001, 0.999)
    in_range("random", random, 19, 1000)  # with fewer, no rank gives p ≤ 0.05
    if sites is None and task != "ioi":
        raise InputError("Give the circuit with --sites; only --task ioi brings one.")
    places = read_circuit(claimed := IOI_CIRCUIT if sites is None else places_table(sites))
    source = ItemSource(table, task=task, items=items, columns=columns, chat=chat, seed=seed)
    to = CLAIMS.destination(out or Path("runs", "circuit"), [table, claimed], overwrite, format)
    loading = revision, device, precision, batch_tokens, start_token, start
    with open_workers(model, *loading, scheduler) as workers:
        is_gpt2 = workers.model.config.model_type == "gpt2" and workers.model.layers == 12
        if sites is None and not is_gpt2:
            raise InputError("The IOI circuit is that of --model gpt2; for another, give --sites.")
        chosen = circuit_items(source, workers.model, places)
        every = scopes(chosen.table, chosen.named, column_names(clusters))
        arms = circuit_arms(places, workers.model, random, seed)
        named = [[*map(str, place)] for place in places]
        identity = {"command": "circuit", "sites": named, "random": random, "seed": seed}
        # The same tokens may be marked in other ways.
        marks = [[x.base.regions.get(name, ()) for name in chosen.regions] for x in chosen.chosen]
        identity["labels"] = digest([marks, donor_groups(chosen).tolist()])
        manifest, samples = sample_items(
            to,
            workers,
            chosen,
            lambda: CircuitJob.of(arms, chosen),
            identity=identity,
            description=chosen.description(),
            rows_per_item=2 * len(arms),
            batch_size=1,
        )

    m = samples["logit_difference"].to_numpy(float).reshape(-1, 2, len(arms)).transpose(1, 2, 0)
    groups = [arm.label for arm in arms if arm.name == "without"]
    rows = [row for scope in every for row in _rows(m, groups, scope, margin)]
    claims = pd.DataFrame(rows, columns=COLUMNS)
    if claims.query("claim == 'sufficient'")["p_adjusted"].isna().all():
        raise InputError(
            "The model is not shown to do this task: ablating all sites of these kinds lowers its "
            f"logit difference by {rows[0]['R'].value:.3g}, which is not clearly above 0."
        )
    each = [row | level for row in rows for level in row.get("levels", ())]
    levels = pd.DataFrame(each, columns=[*COLUMNS[:4], *LEVEL_COLUMNS])
    record = run_record(manifest, [*flattery(claimed, chosen), *factor_warnings([rows[0]["R"]])])
    record["name"] = "The circuit" + " of Wang et al. (2022)" * (sites is None)
    record["random"] = [row["rivals"] for row in rows if "rivals" in row][:2]
    record |= {"margin": float(margin), "circuit": named}
    return CircuitClaims(claims, levels, **CLAIMS.publish(to, format, claims, record, levels))
