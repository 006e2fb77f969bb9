"""A tool's results in its folder: one table, a record beside it, and the report made from the two."""

import filecmp
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel

from causalprobe.errors import InputError
from causalprobe.files.destination import Destination, discard
from causalprobe.files.results import REMEDY, Columns, read_csv, write_csv
from causalprobe.files.writing import write_json
from causalprobe.reporting import render
from causalprobe.reporting.blocks import Block, Section, Table, Text, section
from causalprobe.reporting.phrases import scope_sentences, short_name, software
from causalprobe.reporting.result import Result
from causalprobe.runs.folder import ITEM_FILES, ModelRecord, read_versioned
from causalprobe.runs.resume import run_to_resume
from causalprobe.settings import one_of

Record = dict[str, Any]
SKEW_RISK = (
    "“Skew risk” names a factor with few levels, or a few extreme ones, that decides a row's "
    "variance. If its effects are heavily skewed, that row's interval is too narrow."
)


class EveryRecord(BaseModel):
    """A tool adds the keys that its report reads."""

    shape: list[int]
    model: ModelRecord
    warnings: list[str]
    example: dict[str, str] = {}


@dataclass(frozen=True, repr=False, eq=False)
class Published(Result):
    """A result with a report on disk. As a path, it is its folder."""

    report: Path = field(kw_only=True)

    def __fspath__(self) -> str:
        return str(self.report.parent)

    def _blocks(self) -> list[Block]:
        return [*super()._blocks(), Text(f"Report: {self.report}")]


def run_record(manifest: Record, warnings: Iterable[str]) -> Record:
    """What every record takes from its run's manifest. `warnings` are those of the analysis."""
    kept = {key: manifest[key] for key in ("model", "versions", "example") if key in manifest}
    return kept | {"warnings": [*manifest["warnings"], *warnings]}


def example_table(record: Record) -> list[Block]:
    cells = pd.DataFrame(record.get("example", {}).items(), columns=["Part", "As it was read"])
    return [Table("One item", cells)] if len(cells) else []


def method(sentences: Iterable[str], rows: pd.DataFrame, record: Record) -> Section:
    """The methods paragraph: a tool's own sentences, its first row's scope, and the versions."""
    scope = scope_sentences(rows.iloc[0].to_dict() if len(rows) else {})
    risk = [SKEW_RISK] if any(rows.get("skew_risk", ())) else []
    text = " ".join([*sentences, *scope, software(record.get("versions", {}))])
    return section("Method", [Text(text, name="methods"), *map(Text, risk)])


@dataclass(frozen=True)
class ResultFiles:
    name: str  # of the table's .csv and the record's .json
    version: int
    columns: Columns
    layout: type[BaseModel]
    title: str  # in braces it may have `model`, or any key of the record
    document: Callable[[pd.DataFrame, Record], Sequence[Block]]
    pictures: Sequence[str]  # the names of all that `document` can hold
    others: Sequence[str] = ("levels.csv",)  # tables that no report reads
    page: str = "report"  # the name of its .html
    unrecorded: Record | None = None  # what stands in, where a release stored no record

    def _report_files(self, format: str) -> list[str]:
        return [*(f"{name}.png" for name in self.pictures), render.report_name(format, self.page)]

    def files(self, format: str) -> list[str]:
        return [f"{self.name}.csv", f"{self.name}.json", *self.others, *self._report_files(format)]

    def destination(
        self, out: str | Path, inputs: Iterable[object], overwrite: bool, format: str
    ) -> Destination:
        """The run's folder. One that is not free is named here, before any model loads."""
        one_of("format", format, tuple(render.FORMATS))
        paths = [x for x in inputs if isinstance(x, str | os.PathLike)]
        to = Destination(Path(out), paths, overwrite)
        run_to_resume(to)
        to.check([*ITEM_FILES, *self.files(format)])
        return to

    def read(self, folder: Path) -> tuple[pd.DataFrame, Record]:
        path, recorded = folder / f"{self.name}.csv", folder / f"{self.name}.json"
        if self.unrecorded and not recorded.exists():
            return read_csv(path, self.columns), self.unrecorded
        record = read_versioned(recorded, self.version, self.layout)
        table = read_csv(path, self.columns)
        if list(table.shape) != record["shape"]:
            raise InputError(f"{path} has lost or gained rows or columns; {REMEDY}")
        self.columns.check(path, table, record.get("fingerprint"))
        return table, record

    def _write_report(
        self, blocks: Sequence[Block], record: Record, stage: Path, format: str
    ) -> None:
        render.save_pictures(blocks, stage, "png")
        model = {"model": short_name(record["model"]["name"])} if "model" in record else {}
        title = self.title.format_map(record | model)
        render.write_document(blocks, title, stage, format, self.page)

    def _discard_outdated(self, to: Destination, stage: Path) -> None:
        """What was drawn from other results, under another margin or other clusters."""
        names = (f"{self.name}.csv", f"{self.name}.json")
        if all(
            to.is_ours(x) and filecmp.cmp(to.folder / x, stage / x, shallow=False) for x in names
        ):
            return
        # A tool with a page of its own may write into another's folder, whose reports must stay.
        records = {path.name for path in to.folder.glob("[!.]*.json")} - set(names)
        is_guest = self.page != "report" and any(map(to.is_ours, records))
        reports = () if is_guest else render.our_reports(to)
        for name in (*filter(to.is_ours, self._report_files("html")), *reports):
            discard(stage, name)

    def publish(
        self,
        to: Destination,
        format: str,
        table: pd.DataFrame,
        record: Record,
        *others: pd.DataFrame,
        add: Callable[[Path], object] = lambda stage: None,
    ) -> Mapping[str, Any]:
        """Write every file, with what `add` stages. It returns the keywords of a `Published`."""
        marks = {"shape": list(table.shape), "fingerprint": self.columns.fingerprint(table)}
        record = {"format_version": self.version, **marks, **record}
        blocks = self.document(table, record)
        with to.staging() as stage:
            for name, own in zip((f"{self.name}.csv", *self.others), (table, *others), strict=True):
                write_csv(stage / name, own)
            write_json(stage / f"{self.name}.json", record)
            self._write_report(blocks, record, stage, format)
            add(stage)
            self._discard_outdated(to, stage)
        report = to.folder / render.report_name(format, self.page)
        return {"report": report, "document": blocks, "notes": record["warnings"]}

    def render(self, folder: Path, to: Destination, format: str) -> Path:
        """From the stored results alone, without the samples or the model."""
        table, record = self.read(folder)
        to.check(self._report_files(format))
        with to.staging() as stage:
            self._write_report(self.document(table, record), record, stage, format)
        return to.folder / render.report_name(format, self.page)
