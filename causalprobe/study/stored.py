"""An analysis's tables on disk, with the record that says which samples each step read."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel

from causalprobe.errors import InputError
from causalprobe.files.destination import Destination, discard, set_aside, settle
from causalprobe.files.results import REMEDY, read_csv, write_csv
from causalprobe.files.writing import atomic, write_json
from causalprobe.reporting.render import our_reports
from causalprobe.runs.folder import Run, read_versioned, versions
from causalprobe.settings import POOLED
from causalprobe.study.columns import FIRST_WIDTHS, columns_of
from causalprobe.study.samples.means import ItemMeans

# 2 added each table's shape, and the factors; 3 the rivals; 4 `Delta_paper` and the items' checks
RESULTS_VERSION = 4
RECORD, POSTERIOR = "analysis.json", "posterior.nc"
TABLES = {
    "compare": "comparisons rivals hypotheses answers spread sizes curves words".split(),
    "check": "assumptions statements".split(),
    "fit": "parameters damage variance models predictions predictive item_checks sensitivity".split(),
}


class _Samples(BaseModel):
    metric: str
    match: str
    rows: int
    datasets: dict[str, int]
    subjects: int
    distractors: int
    notes: list[str]
    manifest: dict | None


class _Entry(BaseModel):
    tables: list[str]


class _Margins(BaseModel):
    ratio: list[float]


class _CompareEntry(_Entry):
    margins: _Margins


class _FitEntry(_Entry):
    warnings: list[str]
    sampled: bool
    converged: bool
    variant: str
    priors: dict


class _Entries(BaseModel):
    compare: _CompareEntry | None = None
    check: _Entry | None = None
    fit: _FitEntry | None = None


class _Record(BaseModel):
    """What analysis.json must hold."""

    samples: _Samples
    steps: _Entries
    versions: dict
    fingerprints: dict[str, str] = {}  # of each table's words


@dataclass(frozen=True)
class Step:
    name: str
    tables: Mapping[str, pd.DataFrame]
    details: dict[str, Any] = field(default_factory=dict)
    posterior: Any = None

    @property
    def entry(self) -> dict[str, Any]:
        shapes = {name: list(table.shape) for name, table in self.tables.items()}
        return self.details | {"tables": list(self.tables), "shapes": shapes}


def _example(means: ItemMeans) -> str | None:
    """The shortest sentence. In a model's run, an item's name is its whole sentence."""
    column = "item" if "model" in (means.manifest or {}) else "text"
    return min(filter(None, means.items.get(column, pd.Series()).dropna()), key=len, default=None)


def describe(levels: Sequence[ItemMeans], by: Sequence[str] = ()) -> dict[str, Any]:
    """What the steps read: one table, or the same table at each level of `by`."""
    digest = hashlib.sha256()
    for means in levels:
        digest.update(repr((list(means.arms), means.items.to_csv())).encode())
        for name, values in sorted(means.values.items()):
            digest.update(name.encode() + values.tobytes())
    means = levels[0]
    items = means.items
    return {
        "digest": digest.hexdigest()[:16],
        "metric": means.metric,
        "second_scale": means.second_scale,
        "match": means.match,
        "by": list(by),
        "rows": int(means.counts.sum()),
        "datasets": {str(name): int(n) for name, n in items.groupby("dataset").size().items()},
        "subjects": int(items["subject"].nunique()),
        "distractors": int(items["distractor"].nunique()),
        "factors": {name: int(items[name].nunique()) for name in means.factors},
        "example": _example(means),
        "feature": means.feature,
        "mixed": list(means.mixed),
        "notes": means.notes,
        "manifest": means.manifest,
    }


def _files(name: str, tables: Sequence[str]) -> list[str]:
    return [*(f"{table}.csv" for table in tables), *([POSTERIOR] if name == "fit" else [])]


def step_files(*steps: str) -> list[str]:
    return [RECORD, *(file for name in steps for file in _files(name, TABLES[name]))]


def check_samples(to: Destination, means: ItemMeans) -> None:
    holds_a_run = (to.folder / "manifest.json").exists()
    if holds_a_run and not to.overwrite and Run(to.folder).manifest != means.manifest:
        raise InputError(
            f"{to.folder} holds another run, whose results would be lost; give another --out, "
            "or --overwrite."
        )


def _old_record(to: Destination) -> dict[str, Any]:
    try:
        return read_versioned(to.folder / RECORD, RESULTS_VERSION, _Record)
    except InputError:  # none yet; or a damaged one, which the rule for writing has let go
        return {"samples": None, "steps": {}}


def save_steps(
    to: Destination,
    samples: dict[str, Any],
    steps: Sequence[Step],
    add: Callable[[Path], object] = lambda stage: None,
) -> None:
    """All at once, with what `add` writes. Other steps stay only if they read the same samples."""
    with to.staging() as stage:
        old, new = _old_record(to), {step.name: step.entry for step in steps}
        kept = {name: entry for name, entry in old["steps"].items() if name not in new}
        files = {name: _files(name, entry["tables"]) for name, entry in old["steps"].items()}
        outdated = [file for name in files for file in files[name] if to.is_ours(file)]
        if old["samples"] != samples or any(old["steps"].get(n) != new[n] for n in new):
            outdated += our_reports(to)
        if old["samples"] != samples and kept:
            set_aside(to, stage, [RECORD, *outdated], "of other samples or settings")
            kept = {}
        known = old.get("fingerprints", {})
        marks = {x: known[x] for entry in kept.values() for x in entry["tables"] if x in known}
        for step in steps:
            for name, table in step.tables.items():
                marks[name] = columns_of(name).fingerprint(table)
                write_csv(stage / f"{name}.csv", table)
            if step.posterior is not None:
                with atomic(stage / POSTERIOR) as scratch:
                    step.posterior.to_netcdf(scratch, engine="h5netcdf")
        libraries = versions("statsmodels", "pingouin", "pymc", "nutpie", "arviz")
        record = {"format_version": RESULTS_VERSION, "samples": samples, "versions": libraries}
        write_json(stage / RECORD, record | {"steps": kept | new, "fingerprints": marks})
        add(stage)
        for file in set(outdated).difference(*(files[name] for name in kept)):
            discard(stage, file)


@dataclass(frozen=True)
class Stored:
    """All that a report is made from. A step that was not run has no entry and no tables."""

    samples: dict[str, Any]
    steps: dict[str, dict[str, Any]]
    versions: dict[str, str]
    tables: dict[str, pd.DataFrame]

    @classmethod
    def of(cls, samples: dict[str, Any], steps: Sequence[Step]) -> "Stored":
        tables = {name: table for step in steps for name, table in step.tables.items()}
        return cls(samples, {step.name: step.entry for step in steps}, {}, tables)

    @property
    def manifest(self) -> dict[str, Any]:
        return self.samples["manifest"] or {}

    @property
    def feature(self) -> str:
        return self.samples.get("feature", "number")

    @property
    def margins(self) -> tuple[float, float]:
        """The α ratios between which a change is too small to count."""
        return tuple(self.steps["compare"]["margins"]["ratio"])

    @property
    def headline(self) -> str:
        first, *others = self.samples["datasets"]
        return POOLED if others else first

    def of_headline(self, name: str) -> pd.DataFrame:
        table = self.tables[name]
        return table[table["dataset"] == self.headline]

    @property
    def gaps(self) -> pd.DataFrame:
        """The gap rule's primary rows."""
        rows = self.tables["comparisons"]
        return rows[rows["primary"].astype(bool) & (rows["rule"] == "gap")]

    @property
    def rivals(self) -> pd.DataFrame:
        """Those that have a ratio. Results from before the rivals have no such table."""
        if "rivals" not in self.tables:
            return pd.DataFrame(columns=["rival", "ratio", "ratio_low", "ratio_high"])
        return self.of_headline("rivals").dropna(subset="ratio")

    @property
    def overall_checks(self) -> pd.DataFrame:
        """A row for each assumption."""
        return self.of_headline("assumptions").query("check == 'overall'")

    @cached_property
    def violated(self) -> dict[tuple[str, str], list[str]]:
        """(dataset, rule or part of an answer) -> the violated assumptions that it rests on."""
        resting: dict[tuple[str, str], list[str]] = defaultdict(list)
        if "check" in self.steps:
            rows = self.tables["assumptions"].query("check == 'overall' and verdict == 'violated'")
            for row in rows.merge(self.tables["statements"], "left", "assumption").itertuples():
                for what in str(row.supports).split():
                    resting[str(row.dataset), what].append(str(row.assumption))
        return resting


def _is_whole(name: str, table: pd.DataFrame, entry: dict[str, Any], datasets: list[str]) -> bool:
    if not set(table.get("dataset", ())) <= {*datasets, POOLED}:
        return False
    if "shapes" in entry:
        return list(table.shape) == entry["shapes"].get(name)
    if table.shape[1] < FIRST_WIDTHS.get(name, 0):
        return False
    # The first format wrote these tables in a known order.
    if name in ("comparisons", "hypotheses", "assumptions", "parameters"):
        return list(table["dataset"][-1:]) == datasets[-1:]
    return name != "answers" or list(table["part"][-1:]) == ["q2-used"]


def load_results(folder: Path) -> Stored:
    settle(folder)
    path = folder / RECORD
    record = read_versioned(path, RESULTS_VERSION, _Record) if path.is_file() else {}
    if not record.get("steps"):
        raise InputError(f"{folder} holds no results; `causalprobe analyze` makes them.")
    samples, tables = record["samples"], {}
    if by := samples.get("by"):
        raise InputError(
            f"{folder} holds results by {', '.join(by)}, but a report is of one level; "
            "`causalprobe analyze` the rows of that level."
        )
    for entry in record["steps"].values():
        for name in entry["tables"]:
            tables[name] = read_csv(path := folder / f"{name}.csv", columns_of(name))
            if not _is_whole(name, tables[name], entry, list(samples["datasets"])):
                raise InputError(f"{path} has lost or gained rows, columns or datasets; {REMEDY}")
            columns_of(name).check(path, tables[name], record.get("fingerprints", {}).get(name))
    return Stored(samples, record["steps"], record["versions"], tables)
