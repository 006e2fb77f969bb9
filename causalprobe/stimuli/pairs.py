"""Minimal pairs: from a table, a SyntaxGym suite, or our own frames."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any

from causalprobe.errors import InputError
from causalprobe.files.cells import clean
from causalprobe.files.tables import read_table
from causalprobe.files.text import open_text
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


def _as_suite(path: Path) -> dict[str, Any] | None:
    with path.open("rb") as file:
        if file.read(4) == b"PAR1":
            return None
    with open_text(path) as file:
        try:
            content = json.load(file)
        except (ValueError, RecursionError):
            return None
    return content if isinstance(content, dict) and "items" in content else None


def read_pairs(path: Path) -> Iterator[Pair]:
    """A table's condition is its `condition` column, or BLiMP's `UID`, or the file's name."""
    if path.is_file() and (suite := _as_suite(path)):
        yield from _suite(path, suite)
        return
    count = 0
    for rows in read_table(
        path, ["sentence_good", "sentence_bad"], ["condition", "uid", "subject", "distractor"]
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
