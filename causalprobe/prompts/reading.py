"""Reading a user's items: a `text` column in our notation, or plain columns under the field's names."""

import ast
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from causalprobe.errors import InputError
from causalprobe.files.cells import Rows
from causalprobe.files.header import EVERY_OTHER, column_name
from causalprobe.files.levels import Levels
from causalprobe.files.tables import read_table
from causalprobe.prompts.pairs import PromptPair, text_fault
from causalprobe.prompts.plain import Answer, PlainRow
from causalprobe.settings import MAX_ITEMS, POOLED

ItemTable: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Sequence[Mapping[str, Any]]
ColumnNames: TypeAlias = str | Mapping[str, str] | None

MAX_PROMPT = 100_000  # characters
MAX_ANSWERS = 1000
# Ours, and then those of EAP-IG, auto-circuit and feature-circuits.
NAMES = {
    "clean": ("clean", "clean_prefix", "prompt"),
    "corrupted": ("corrupted", "corrupt", "patch_prefix"),
    "answer": ("answer", "correct_idx", "answers", "clean_answer"),
    "wrong": ("wrong", "incorrect_idx", "wrong_answers", "patch_answer"),
}
_ROLES = {name: role for role, names in NAMES.items() for name in names}
_OTHERS = ("text", "dataset", "template", "label", "donor_label")
_OF_IDS = ("_idx", "_id", "_ids")  # the endings of a column that holds token ids
_MEMBER = re.compile(r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|-?\d+(?!\d))""")
_LIST = re.compile(rf"\[\s*(?:{_MEMBER.pattern}[\s,]*)*\]")


def _renamed(columns: ColumnNames) -> dict[str, str]:
    """From a name of ours to the table's own."""
    if isinstance(columns, str):
        columns = dict(part.partition("=")[::2] for part in columns.split(","))
    renamed = {column_name(ours): column_name(own) for ours, own in (columns or {}).items()}
    for ours, own in renamed.items():
        if not own or ours not in (*_ROLES, *_OTHERS):
            raise InputError(
                f"--columns reads like clean=a,corrupted=b, and can name "
                f"{', '.join([*NAMES, *_OTHERS])}; not {ours[:40]!r}."
            )
    return renamed


def _lacks(rows: Rows, column: str) -> str:
    found = ", ".join(name[:30] for name in rows.source.header[:20] if name)
    return f"{rows.source.name} lacks the column {column} (it has: {found})."


def _rename(rows: Rows, renamed: Mapping[str, str]) -> None:
    if missing := [own for own in renamed.values() if own not in rows.columns]:
        raise InputError(_lacks(rows, missing[0]))
    moved = {ours: rows.columns[own] for ours, own in renamed.items()}
    displaced = {x for ours in renamed for x in NAMES.get(_ROLES.get(ours, ""), ())}
    gone = displaced | set(renamed.values())
    rows.columns = {name: x for name, x in rows.columns.items() if name not in gone} | moved


def _plain_columns(rows: Rows, has_donors: bool) -> dict[str, str]:
    """Each role's column."""
    present = {role: [x for x in names if x in rows.columns] for role, names in NAMES.items()}
    required = ("clean", "corrupted", "answer") if has_donors else ("prompt", "answer")
    if missing := [name for name in required if not present[_ROLES[name]]]:
        raise InputError(
            f"{_lacks(rows, missing[0])} Items have {', '.join(required)} and wrong"
            f"{', or text' * has_donors}; --columns {missing[0]}=NAME takes another name."
        )
    return {role: own[0] for role, own in present.items() if own}


def _members(cell: str, is_list: bool) -> list[str]:
    """As JSON, Python or NumPy writes a list. Elsewhere [1] is an answer like any other."""
    if not (_LIST.fullmatch(cell) and (is_list or re.search("['\"]", cell))):
        return [cell] if cell else []
    return [str(_member(text)) for text in _MEMBER.findall(cell)]


def _member(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return ast.literal_eval(text) if text[0] in "'\"" else text


def _answers(
    rows: Rows, column: str, spelt: str, *, required: bool
) -> Iterator[tuple[Answer, ...]]:
    of_ids = column.endswith(_OF_IDS) or spelt.endswith(_OF_IDS)
    is_list = of_ids or rows.is_nested(column) or spelt.endswith("s")
    for row, cell in enumerate(rows.verbatim(column, required=required)):
        try:
            members = _members(cell.strip() if of_ids else cell, is_list)
        except (SyntaxError, ValueError) as error:
            raise rows.fault(row, spelt, "the list of answers cannot be read") from error
        if "" in members or (required and not members):
            raise rows.fault(row, spelt, "an answer is empty")
        if len(members) > MAX_ANSWERS:
            raise rows.fault(row, spelt, f"there are more than {MAX_ANSWERS:,} answers")
        if of_ids and (odd := [x for x in members if not re.fullmatch(r"-?\d{1,18}(\.0)?", x)]):
            raise rows.fault(row, spelt, f"{odd[0][:40]!r} is not a token id")
        yield tuple(int(x.removesuffix(".0")) if of_ids else x for x in members)


def _plain_rows(
    rows: Rows,
    names: Mapping[str, str],
    renamed: Mapping[str, str],
    cells: Sequence[dict[str, str]],
) -> Iterator[PlainRow]:
    spelt = {role: renamed.get(name, name) for role, name in names.items()}
    clean = rows.verbatim(names["clean"])
    corrupted = rows.verbatim(names["corrupted"]) if "corrupted" in names else clean
    answers, wrong = (
        list(_answers(rows, names[role], spelt[role], required=role == "answer"))
        if role in names
        else [()] * len(rows)
        for role in ("answer", "wrong")
    )
    for row, own in enumerate(cells):
        if max(len(clean[row]), len(corrupted[row])) > MAX_PROMPT:
            raise rows.fault(row, spelt["clean"], f"a prompt is over {MAX_PROMPT:,} characters")
        if "corrupted" in names and clean[row] == corrupted[row]:
            raise rows.fault(row, spelt["corrupted"], "the two prompts are identical")
        where = f"{rows.source.name}, {rows.source.unit} {rows.lines[row]:,}"
        dataset = own.pop("dataset")
        yield PlainRow(dataset, clean[row], corrupted[row], answers[row], wrong[row], own, where)


def _written_pairs(rows: Rows, cells: Sequence[dict[str, str]]) -> Iterator[PromptPair]:
    for row, (text, own) in enumerate(zip(rows.verbatim("text"), cells, strict=True)):
        if fault := text_fault(text):
            raise rows.fault(row, "text", fault)
        yield PromptPair(own.pop("dataset"), text, own)


def _is_notation(rows: Rows, renamed: Mapping[str, str]) -> bool:
    """A table may have a `text` of its own beside plain columns."""
    if "text" not in rows.columns:
        return False
    if "text" in renamed or not any(name in rows.columns for name in NAMES["clean"]):
        return True
    return not text_fault(rows.verbatim("text", required=False)[0])


def read_pairs(
    table: ItemTable, columns: ColumnNames = None, *, has_donors: bool = True
) -> list[PromptPair | PlainRow]:
    """Any column besides the prompts and answers is kept, as a factor that can be named."""
    renamed = _renamed(columns)
    if not isinstance(table, str | os.PathLike | pd.DataFrame):
        table = pd.DataFrame(list(table), dtype=object)
    name = "" if isinstance(table, pd.DataFrame) else Path(table).name.partition(".")[0]
    pairs: list[PromptPair | PlainRow] = []
    levels: dict[str, Levels] = defaultdict(Levels)
    headings = ("text", *_ROLES, *renamed.values())
    for rows in read_table(table, (), EVERY_OTHER, headings=headings, key="prompts"):
        if len(pairs) + len(rows) > MAX_ITEMS:
            raise InputError(f"{rows.source.name} has more than {MAX_ITEMS:,} rows.")
        _rename(rows, renamed)
        if not has_donors:
            rows.columns = {n: x for n, x in rows.columns.items() if n not in NAMES["corrupted"]}
        is_notation = isinstance(pairs[0], PromptPair) if pairs else _is_notation(rows, renamed)
        names = {} if is_notation else _plain_columns(rows, has_donors)
        others = {
            column: levels[column].texts(rows, column, required=column == "dataset")
            for column in rows.columns
            if column not in ("text", *names.values())
        }
        cells = [
            {"dataset": name or "items"}
            | {column: x[row] for column, x in others.items() if x[row]}
            for row in range(len(rows))
        ]
        pairs += (
            _written_pairs(rows, cells) if is_notation else _plain_rows(rows, names, renamed, cells)
        )
    datasets = {pair.dataset for pair in pairs}
    if POOLED in datasets and len(datasets) > 1:
        raise InputError(f"A dataset cannot be named {POOLED}, which stands for the pooled rows.")
    return pairs
