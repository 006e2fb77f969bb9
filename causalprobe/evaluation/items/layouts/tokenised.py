"""Gulordava's and Linzen's sets: sentences of spaced tokens, with the place and forms of a verb."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from causalprobe.errors import InputError
from causalprobe.evaluation.items.layouts.tables import other_columns
from causalprobe.evaluation.items.pairs import MinimalPair
from causalprobe.files.cells import clean
from causalprobe.files.header import EVERY_OTHER
from causalprobe.files.tables import read_table
from causalprobe.files.text import File, open_file
from causalprobe.prompts.agreement.stimuli import read_words

END = "<eos>"
_GULORDAVA = ("form", "class", "len_prefix", "sent")
_GOLD = re.compile(r"([0-9]{1,6}) (\S+) (\S+) ([0-9]{1,6})")


def _tokens(sentence: str) -> list[re.Match[str]]:
    return list(re.finditer(r"\S+", re.sub(rf" ?{END}\s*\Z", "", sentence)))


def _with(token: re.Match[str], form: str) -> str:
    """The token's sentence, with `form` in its place."""
    return token.string[: token.start()] + form + token.string[token.end() :]


def _gulordava_rows(file: File, name: str) -> Iterator[tuple[tuple, int, str, MinimalPair]]:
    """What each row shares with its partner, its line, its class, and its sentence on both sides."""
    for rows in read_table(file, _GULORDAVA, EVERY_OTHER):
        forms, sentences = read_words(rows, "form"), rows.verbatim("sent")
        classes, places = rows.texts("class"), rows.texts("len_prefix")
        pattern, number, version, kind, attractors, distance = (
            rows.texts(name, required=False)
            for name in ("pattern", "constr_id", "sent_id", "type", "n_attr", "len_context")
        )
        for row, columns in enumerate(other_columns(rows, ("class", "sent"))):
            tokens, label = _tokens(sentences[row]), classes[row].lower()
            if label not in ("correct", "wrong"):
                raise rows.fault(row, "class", f"{label[:60]!r} is neither correct nor wrong")
            place = re.fullmatch(r"([0-9]{1,6})(\.0+)?", places[row])
            if not place or int(place[1]) >= len(tokens):
                raise rows.fault(row, "len_prefix", f"the sentence has no word {places[row]!r}")
            # A nonce sentence is made from an original, whose structure it keeps.
            original = f"{pattern[row]} {number[row]}".strip() or sentences[row]
            ours = {"original": original, "attractors": attractors[row], "distance": distance[row]}
            text = _with(tokens[int(place[1])], forms[row].lstrip())
            condition = f"{name}: {kind[row]}" if kind[row] else name
            factors = ("original", "contrast")
            pair = MinimalPair(condition, text, text, columns=columns | ours, factors=factors)
            shared = condition, original, version[row], place[1], sentences[row]
            yield shared, rows.lines[row], label, pair


def read_gulordava(file: File, name: str) -> Iterator[MinimalPair]:
    """A row for each form. `sent` may hold another verb at `len_prefix`, so both are put in."""
    waiting: dict[tuple, tuple[int, str, MinimalPair]] = {}
    for shared, line, label, own in _gulordava_rows(file, name):
        if shared not in waiting:
            waiting[shared] = line, label, own
        elif waiting[shared][1] == label:
            break
        else:
            *_, other = waiting.pop(shared)
            yield replace(own, bad=other.bad) if label == "correct" else replace(other, bad=own.bad)
    for line, label, _ in waiting.values():
        lacking = "wrong" if label == "correct" else "correct"
        raise InputError(f"{file.name}, line {line:,}: the sentence has no {lacking} form.")


def fits_linzen(file: File) -> bool:
    suffixes = {suffix.lower() for suffix in file.path.suffixes}
    return bool({".text", ".gold"} & suffixes) or f" {END}\n" in file.start


def _lines(file: File) -> list[tuple[int, str]]:
    with file.text() as text:
        return [(n, line.strip("\ufeff\x1a\0\n")) for n, line in enumerate(text, 1) if clean(line)]


def read_linzen(file: File, name: str) -> Iterator[MinimalPair]:
    """NAME.text has the sentences; NAME.gold, for each, the index, both forms and the attractors."""
    if not (parts := re.fullmatch(r"(.*)\.text(\..*|)", file.path.name, re.IGNORECASE)):
        raise InputError(
            f"{file.name} looks like a part of Linzen's set; give the .text file, with its .gold "
            "file beside it."
        )
    stem, packing = parts.groups()
    names = (f"{stem}.{gold}{end}" for gold in ("gold", "GOLD") for end in (packing, ""))
    if not (path := next(filter(Path.exists, map(file.path.with_name, names)), None)):
        raise InputError(f"{file.name} needs {stem}.gold beside it, with each sentence's verb.")
    with open_file(path) as gold:
        sentences, answers = _lines(file), _lines(gold)
    if len(sentences) != len(answers):
        raise InputError(f"{file.name} has {len(sentences):,} lines and {path} {len(answers):,}.")
    for (_, sentence), (number, answer) in zip(sentences, answers, strict=True):
        if not (cells := _GOLD.fullmatch(" ".join(answer.split()))):
            raise InputError(
                f"{path}, line {number:,}, is not an index, the right form, the wrong form and a "
                "number of attractors."
            )
        tokens, index, right, wrong = _tokens(sentence), int(cells[1]), cells[2], cells[3]
        if index >= len(tokens) or tokens[index][0].lower() not in (right.lower(), "<unk>"):
            raise InputError(
                f"{path}, line {number:,}: word {index} of the sentence, counting from 0, is not "
                f"{right[:60]!r}."
            )
        good, bad = (_with(tokens[index], form) for form in (right, wrong))
        columns = {"attractors": cells[4]}
        yield MinimalPair(name, good, bad, columns=columns, factors=("contrast",), is_verb=True)
