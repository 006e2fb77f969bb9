"""SyntaxGym's suites."""

import json
import re
from collections.abc import Iterator
from typing import Any

from causalprobe.errors import InputError, first_line
from causalprobe.evaluation.items.formulas import Formula, Junction, parse_formula, required
from causalprobe.evaluation.items.pairs import MinimalPair
from causalprobe.evaluation.items.suites import METRICS, Regions, SuiteItem
from causalprobe.files.cells import as_text, clean
from causalprobe.files.header import column_name
from causalprobe.files.text import PADDING, File

_RELATIONS = {"lessthan": "<", "greaterthan": ">", "equals": "="}


def as_suite(file: File) -> dict[str, Any] | None:
    if not file.start.lstrip().startswith("{"):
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


def meta(suite: dict[str, Any], key: str) -> str:
    return clean(suite["meta"].get(key)) if isinstance(suite.get("meta"), dict) else ""


def _formula(prediction: Any, source: str) -> Formula:
    if isinstance(prediction, dict) and "relation" in prediction:  # the format before formulas
        region = prediction.get("region_number", "*")
        sides = (f"({region};%{prediction[side]}%)" for side in ("l_operand", "r_operand"))
        prediction = _RELATIONS[prediction["relation"]].join(sides)
    text = prediction["formula"] if isinstance(prediction, dict) else prediction
    return parse_formula(clean(text), source)


def _sentences(item: dict[str, Any], formula: Formula, where: str) -> dict[str, Regions]:
    """Those that the formula reads."""
    sentences = {}
    for condition in item["conditions"]:
        name, regions = clean(condition["condition_name"]), condition["regions"]
        contents = {int(region["region_number"]): as_text(region["content"]) for region in regions}
        if name in sentences or len(contents) < len(regions):
            raise InputError(f"{where}, has the condition {name!r}, or a region of it, twice.")
        sentences[name] = Regions.joined(contents)
    for name, number in formula.regions():
        if name not in sentences:
            raise InputError(f"{where}, lacks the condition {name!r}, which a formula names.")
        if number is not None and number not in sentences[name].spans:
            raise InputError(f"{where}, lacks region {number} of {name!r}, which a formula names.")
    return {name: sentences[name] for name, _ in formula.regions()}


def read(file: File, suite: dict[str, Any], name: str) -> Iterator[MinimalPair]:
    listed = re.findall(r"\w+", meta(suite, "metric").lower()) or ["sum"]
    metric = "sum" if {"sum", "all"} & set(listed) else listed[0]
    if metric not in METRICS:
        raise InputError(f"{file.name} has the metric {metric!r}, none of {', '.join(METRICS)}.")
    try:
        if not suite["predictions"] or not suite["items"]:
            raise InputError(f"{file.name} has no prediction that compares conditions, or no item.")
        formula = Junction(tuple(_formula(own, file.name) for own in suite["predictions"]))
        # An item is shown by two sentences that the first part compares, the likelier first.
        first = required(formula)[0]
        shown = list(
            dict.fromkeys(region.condition for region in first.preference or first.regions())
        )
        for place, entry in enumerate(suite["items"], start=1):
            number = clean(entry.get("item_number", place))
            sentences = _sentences(entry, formula, f"{file.name}, item {number}")
            good, bad = sentences[shown[0]].text, sentences[shown[-1]].text
            columns = {"suite": name, "item": f"{name} {number}"}
            item = SuiteItem(sentences, formula, metric)
            yield MinimalPair(name, good, bad, columns=columns, item=item)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise InputError(f"{file.name} is not a whole SyntaxGym suite: {fault}.") from error
