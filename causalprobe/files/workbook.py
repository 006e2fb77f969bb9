"""Tables in an Excel workbook."""

import warnings
import zipfile
from collections.abc import Iterator

from causalprobe.errors import InputError, first_line
from causalprobe.files.cells import Origin, Rows
from causalprobe.files.grid import Numbered, grid_rows
from causalprobe.files.header import HEADER_WITHIN, Wanted
from causalprobe.files.text import File, check_size

ZIP = b"PK\x03\x04"


def _sheets(file: File) -> dict[str, list[Numbered]]:
    import openpyxl  # slow to import

    # It warns of styles and extensions that it would lose on saving.
    with file.path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        size = sum(part.file_size for part in zipfile.ZipFile(stream).infolist())
        check_size(f"{file.name}, unpacked,", size, file.max_bytes)
        sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # some writers record too small a range
        return {sheet.title: list(enumerate(sheet.values, start=1)) for sheet in sheets}


def _header(rows: list[Numbered], wanted: Wanted) -> Numbered:
    """The first row that shows the most required columns."""
    filled = (row for row in rows[:HEADER_WITHIN] if any(row[1]))
    return max(filled, key=lambda row: wanted.shown_in(row[1]), default=(1, [None]))


def workbook_rows(file: File, wanted: Wanted) -> Iterator[Rows]:
    """The one sheet that has the required columns. A formula gives its saved value."""
    try:
        sheets = _sheets(file)
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever zip, XML or a cell raises
        raise InputError(
            f"{file.name} is not a whole .xlsx workbook ({first_line(error)}); save it as CSV."
        ) from error
    headers = {title: _header(rows, wanted) for title, rows in sheets.items()}
    fitting = [title for title, (_, cells) in headers.items() if wanted.all_in(cells)]
    if len(fitting) > 1:
        raise InputError(
            f"{file.name} has the columns on several sheets ({', '.join(fitting)}); "
            "put the rows to read on one, in a file of its own."
        )
    title = max(headers, key=lambda x: (wanted.shown_in(headers[x][1]), len(sheets[x])))
    at, header = headers[title]
    rows = [(number, [*row, *[None] * len(header)][: len(header)]) for number, row in sheets[title]]
    source = Origin(f"{file.name}, sheet {title}")
    return grid_rows(source, rows[: at - 1], header, rows[at:], wanted)
