"""CLAMS: a line is True or False and a sentence. Each False one pairs with the True one before."""

import re
from collections.abc import Iterator

from causalprobe.errors import InputError
from causalprobe.evaluation.items.pairs import MinimalPair
from causalprobe.files.cells import clean
from causalprobe.files.text import File
from causalprobe.progress import note

# After a tab, a space is the sentence's own. A further tab begins another cell.
_LINE = re.compile(
    r'[\ufeff ]*"?(true|false)"?(?: *\t+|[,;] ?| +)(.*?\S.*?)[\t\x1a\0]*\n?', re.IGNORECASE
)


def fits(file: File) -> bool:
    return bool(_LINE.fullmatch(next(filter(clean, file.start.split("\n")), "")))


def _unquoted(cell: str) -> str:
    """As a spreadsheet quotes it."""
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', cell) else cell


def read(file: File, name: str) -> Iterator[MinimalPair]:
    good, sentences, paired = None, 0, set()
    with file.text() as text:
        for number, line in enumerate(text, start=1):
            if not clean(line):
                continue
            if not (match := _LINE.fullmatch(line)) or "\t" in match[2]:
                raise InputError(
                    f"{file.name}, line {number:,}, is not True or False and a sentence, as in CLAMS."
                )
            if match[1].lower() == "true":
                good, sentences = _unquoted(match[2]), sentences + 1
            elif good is None:
                raise InputError(f"{file.name}, line {number:,}: no True line comes before it.")
            else:
                paired.add(sentences)
                yield MinimalPair(name, good, _unquoted(match[2]), factors=("opening", "contrast"))
    if not paired:
        raise InputError(f"{file.name} has no False line, and so no pair.")
    if alone := sentences - len(paired):
        note(f"Warning: {alone:,} True lines of {file.name} have no False line and are left out.")
