"""Tables whose cells are parted by commas, semicolons, tabs, bars or, as R writes them, spaces."""

import csv
import re
from collections.abc import Iterator
from itertools import islice

from causalprobe.errors import InputError, first_line
from causalprobe.files.cells import Origin, Rows, clean
from causalprobe.files.destination import Destination
from causalprobe.files.grid import Numbered, grid_rows
from causalprobe.files.header import HEADER_WITHIN, Wanted
from causalprobe.files.text import MAX_LINE, File

DELIMITERS = ",;\t|"
_QUOTED = re.compile(r'"[^"]*(?:""[^"]*)*"')
_TAB_CELL = rf'(?:{_QUOTED.pattern}|[^"\t]*)'
_QUOTED_TAB_ROW = re.compile(rf"{_TAB_CELL}(?:\t{_TAB_CELL})*")
_NEEDLESSLY_QUOTED = re.compile(r'(^|\t)"(?! )[^"\t\r\n,]+(?<! )"(\t|$)')
_LINE_END = re.compile(r"\r\n?|\n")
_SWALLOWED = (
    "a quotation mark is either text, or opens a cell that takes in the next rows; "
    "save the table as JSON Lines, or as CSV with every cell quoted"
)

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))  # its own is shorter than a line


def read_head(file: File) -> list[str]:
    head = list(islice(file.lines(), HEADER_WITHIN))
    if clean("".join(head)) in ("", "[]"):
        raise InputError(f"{file.name} is empty.")
    return head


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:50_000]], delimiter=delimiter, skipinitialspace=True), [])


def find_header(head: list[str], wanted: Wanted) -> tuple[int, str, list[str]]:
    """The first line that shows the most required columns, with its delimiter and cells."""

    def fit(candidate: tuple[int, str, list[str]]) -> tuple[int, bool, int, int]:
        index, delimiter, cells = candidate
        # Spaces come last, since a title's words may name the columns too.
        return wanted.shown_in(cells), delimiter != " ", -index, len(cells)

    candidates = (
        (index, delimiter, _cells(line, delimiter))
        for index, line in enumerate(head)
        if clean(line)
        for delimiter in (DELIMITERS if set(DELIMITERS) & set(line) else ", ")
    )
    return max(candidates, key=fit)


def _has_row_names(source: Origin, below: list[str], delimiter: str, width: int) -> bool:
    """Whether each row starts with a name that the header has no cell for, as in R's write.table."""
    lines = [line.replace('\\"', '""') for line in below if clean(line)]
    rows = [_cells(line, delimiter) for line in lines]
    if {len(row) for row in rows} != {width + 1} or len({row[0] for row in rows}) < len(rows):
        return False
    if not any(clean(row[-1]) for row in rows):
        raise InputError(
            f"{source.name} has one more cell in each row than in its header. Either the first is a "
            "row name or the last is empty; add a name for that column."
        )
    # A decimal comma also makes every row too long, so beside commas a name must be quoted.
    name = '"' if delimiter == "," else rf'"|\d+{re.escape(delimiter)}'
    return all(re.match(name, line) for line in lines)


def _has_bare_quotes(source: Origin, lines: Iterator[str], width: int, start: int) -> bool:
    """Whether a TSV's quotation marks are text. Some programs quote its cells, and some never do."""
    row, first, lines_are_rows = "", start, True
    needless = joined = None
    for number, line in enumerate(lines, start):
        lines_are_rows &= line.count("\t") == width - 1 or not line.strip()
        if not row and '"' not in line:
            continue
        row, first = row + line, first if row else number
        if len(row) > MAX_LINE:
            return True
        if row.count('"') % 2:
            continue
        if not _QUOTED_TAB_ROW.fullmatch(row := row.rstrip("\r\n")):
            return True
        joined = joined or (first if number > first else None)
        needless = needless or (first if _NEEDLESSLY_QUOTED.search(row) else None)
        row = ""
    if row:
        return True
    if joined and lines_are_rows and width > 1:
        raise source.fault(joined, _SWALLOWED)
    if needless:
        source.doubt = (
            f"line {needless:,}: the quotation marks may enclose a text or belong to it; "
            "save the table as CSV or JSON Lines"
        )
    return False


def _joins_rows(row: list[str], delimiter: str, width: int) -> bool:
    """Whether a cell of several lines could be whole rows, between two cells that are a lone mark."""
    if width == 1 or delimiter == "\t":  # a TSV is judged as a whole
        return False
    lines = _LINE_END.split(delimiter.join(row))
    edges = (delimiter, "\n", "\r")
    return all(line.count(delimiter) == width - 1 for line in lines) and any(
        _LINE_END.search(cell) and cell.startswith(edges) and cell.endswith(edges) for cell in row
    )


def _watch_spacing(source: Origin, lines: Iterator[str], start: int) -> Iterator[str]:
    """Under a header typed as `a, b, c`, only a row that is typed alike has certain spaces."""
    delimiter = re.escape(source.delimiter or ",")
    uneven = re.compile(rf"^ |{delimiter}(  |[^ \r\n])")
    marks = 0
    for number, line in enumerate(lines, start):
        unquoted = (('"' * (marks % 2) + line).split('"'))[::2]
        marks += line.count('"')
        if not source.doubt and line.strip() and uneven.search('"'.join(unquoted)):
            source.doubt = (
                f"line {number:,}: it is not spaced as the header is, so a space may or may not "
                f"belong to a text; put no space after {source.delimiter!r} unless it does"
            )
        yield line


def _parsed(
    source: Origin, lines: Iterator[str], start: int, width: int, *, bare: bool, spaced: bool
) -> Iterator[Numbered]:
    """Each row, after the line on which it starts."""
    delimiter = source.delimiter or ","
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if bare else csv.QUOTE_MINIMAL,
        skipinitialspace=spaced,
        strict=True,
    )
    number = start
    try:
        for row in reader:
            spans_lines = start + reader.line_num > number + 1
            if spans_lines and not source.ours and _joins_rows(row, delimiter, width):
                raise source.fault(number, _SWALLOWED)
            yield number, row
            number = start + reader.line_num
    except csv.Error as error:
        problem = f"a quotation mark is not closed at the end of its cell ({first_line(error)})"
        raise source.fault(
            number, f'{problem}; inside a quoted cell, write each " twice'
        ) from error


def delimited_rows(file: File, wanted: Wanted, *, ours: bool = False) -> Iterator[Rows]:
    """`ours` says that we wrote the file, where its folder's ledger may not."""
    head = read_head(file)
    index, delimiter, header = find_header(head, wanted)
    if len(header) == 1 and ".tsv" in file.name.lower():
        delimiter = "\t"
    source, start = Origin(file.name, "line", delimiter), index + 2
    source.ours = ours or Destination(file.path.parent).is_ours(file.path.name)
    wanted.positions(source, header)  # a missing column is the likelier fault than any below
    lines, bare = file.lines(index + 1), False
    row_names = _has_row_names(source, head[index + 1 :], delimiter, len(header))
    if row_names or delimiter == " ":
        lines = (line.replace('\\"', '""') for line in lines)  # R's way to escape a quotation mark
    elif delimiter == "\t" and '"' not in head[index]:
        bare = _has_bare_quotes(source, file.lines(index + 1), len(header), start)
    typed = delimiter != " " and f"{delimiter} " in _QUOTED.sub("", head[index])
    if typed:
        lines = _watch_spacing(source, lines, start)
    header = [""] * row_names + header
    body = _parsed(source, lines, start, len(header), bare=bare, spaced=typed or delimiter == " ")
    above = [(number, _cells(line, delimiter)) for number, line in enumerate(head[:index], 1)]
    return grid_rows(source, above, header, body, wanted)
