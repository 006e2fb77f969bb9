"""Minimal pairs: from a table, a SyntaxGym suite, or our own frames."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any

from causalprobe.errors import InputError, first_line
from causalprobe.files.cells import clean, near_duplicates
from causalprobe.files.tables import column_name, is_binary, read_table
from causalprobe.files.text import PADDING, File, as_path, open_file
from causalprobe.progress import note
from causalprobe.settings import Design
from causalprobe.stimuli.frames import MAX_FRAMES, NUMBERS
from causalprobe.stimuli.items import candidate_frames

_COMPARISON = re.compile(r"\([\d*]+;%([^%]+)%\)[\s)\]]*([<>])[\s(\[]*\([\d*]+;%([^%]+)%\)")


@dataclass(frozen=True)
class Pair:
    condition: str
    good: str
    bad: str
    plural: bool | None = None  # the right verb's number, where the source says
    subject: str = ""  # lemmas, where the source says
    distractor: str = ""


def _preferences(prediction: Any) -> list[tuple[str, str]]:
    """The conditions that a prediction says are less and more surprising."""
    if isinstance(prediction, dict) and "relation" in prediction:
        sign = {"lessthan": "<", "greaterthan": ">"}[prediction["relation"]]
        found = [(prediction["l_operand"], sign, prediction["r_operand"])]
    else:
        found = _COMPARISON.findall(
            prediction["formula"] if isinstance(prediction, dict) else prediction
        )
    return [(a, b) if sign == "<" else (b, a) for a, sign, b in found]


def _suite(path: Path, suite: dict[str, Any]) -> Iterator[Pair]:
    try:
        preferences = dict.fromkeys(pair for p in suite["predictions"] for pair in _preferences(p))
        if not preferences:
            raise InputError(f"{path} has no prediction that compares two conditions.")
        for item in suite["items"]:
            sentences = {}
            for condition in item["conditions"]:
                regions = sorted(condition["regions"], key=lambda region: region["region_number"])
                text = clean(" ".join(region["content"] for region in regions))
                sentences[condition["condition_name"]] = re.sub(r" ([.,;!?])", r"\1", text)
            yield from (Pair(good, sentences[good], sentences[bad]) for good, bad in preferences)
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is not a whole SyntaxGym suite: it lacks {error}.") from error


def _as_suite(file: File) -> dict[str, Any] | None:
    if is_binary(file) or not file.start.lstrip().startswith("{"):
        return None
    with file.text() as text:
        whole = text.read().strip(PADDING)
    try:
        content = json.loads(whole)
    except (ValueError, RecursionError) as error:
        if re.match(r"\{\s*\n", whole) and "Extra data" not in str(error):
            raise InputError(f"{file.name} is faulty JSON ({first_line(error)}).") from error
        return None  # JSON Lines, or a fault that the table's reader names
    if "items" in content:
        return content
    if "sentence_good" not in map(column_name, content):  # or else a table of one row
        raise InputError(f"{file.name} is JSON, but not a SyntaxGym suite: it has no items.")
    return None


def read_pairs(path: str | Path) -> Iterator[Pair]:
    """A table's condition is its `condition` column, or BLiMP's `UID`, or the file's name."""
    path = as_path(path)
    if path.is_dir():
        pairs = list(_table(path, path))
    else:
        with open_file(path) as file:
            suite = _as_suite(file)
            pairs = list(_suite(path, suite) if suite else _table(path, file))
    for warning in near_duplicates((pair.condition for pair in pairs), "condition"):
        note(f"Warning: {warning}")
    yield from pairs


def _table(path: Path, table: Path | File) -> Iterator[Pair]:
    count = 0
    for rows in read_table(
        table, ["sentence_good", "sentence_bad"], ["condition", "uid", "subject", "distractor"]
    ):
        if (count := count + len(rows)) > MAX_FRAMES:
            raise InputError(f"{path} has more than {MAX_FRAMES:,} pairs.")
        given = {
            name: rows.texts(name, required=name.startswith("sentence")) for name in rows.columns
        }
        conditions = given.get("condition") or given.get("uid") or [""] * len(rows)
        for row, condition in enumerate(conditions):
            lemmas = (
                given[role][row] if role in given else "" for role in ("subject", "distractor")
            )
            good, bad = given["sentence_good"][row], given["sentence_bad"][row]
            yield Pair(condition or path.name.split(".")[0], good, bad, None, *lemmas)


def frame_pairs(design: Design) -> Iterator[Pair]:
    """Each frame in all four combinations of the nouns' numbers."""
    for frames in candidate_frames(design):
        for frame, (plural, other) in product(
            islice(frames, design.items), product((False, True), repeat=2)
        ):
            good, bad = (frame.write(plural, other, verb).text for verb in (plural, not plural))
            condition = (
                f"{frame.construction}: {NUMBERS[plural]} subject, {NUMBERS[other]} distractor"
            )
            yield Pair(condition, good, bad, plural, frame.subject[0], frame.distractor[0])
