"""Tables in an Excel workbook."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from causalprobe.errors import InputError, first_line
from causalprobe.files.cells import Origin, Rows
from causalprobe.files.grid import grid_rows
from causalprobe.files.header import HEADER_WITHIN, Wanted
from causalprobe.files.text import File

ZIP = b"PK\x03\x04"


def _header(sheet: Any, wanted: Wanted) -> tuple[int, tuple[Any, ...]]:
    """The number and cells of the row that shows the most required columns."""
    sheet.reset_dimensions()  # some writers record too small a range
    head = enumerate(sheet.iter_rows(max_row=HEADER_WITHIN, values_only=True), start=1)
    return max(head, key=lambda row: wanted.shown_in(row[1]), default=(1, ()))


def _sheet_rows(name: str, book: Any, wanted: Wanted) -> Iterator[Rows]:
    headers = {sheet.title: _header(sheet, wanted) for sheet in book.worksheets}
    fitting = [title for title, (_, cells) in headers.items() if wanted.all_in(cells)]
    if len(fitting) > 1:
        raise InputError(
            f"{name} has the columns on several sheets ({', '.join(fitting)}); "
            "put the rows to read on one, in a file of its own."
        )
    title = max(headers, key=lambda title: wanted.shown_in(headers[title][1]))
    source, (above, header) = Origin(f"{name}, sheet {title}"), headers[title]
    rows = enumerate(book[title].iter_rows(max_col=len(header), values_only=True), start=1)
    head = list(islice(rows, above))
    return grid_rows(source, head[:-1], header, rows, wanted)


def _book_rows(file: File, wanted: Wanted) -> Iterator[Rows]:
    import openpyxl  # slow to import

    with file.path.open("rb") as stream:
        if sum(part.file_size for part in zipfile.ZipFile(stream).infolist()) > file.max_bytes:
            raise InputError(f"{file.name} unpacks to over {file.max_bytes / 2**30:g} GiB.")
        with closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book:
            yield from _sheet_rows(file.name, book, wanted)


def workbook_rows(file: File, wanted: Wanted) -> Iterator[Rows]:
    """The one sheet that has the required columns. A formula gives its saved value."""
    chunks = _book_rows(file, wanted)
    while True:
        try:
            # It warns of styles and extensions that it would lose on saving.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                rows = next(chunks, None)
        except InputError:
            raise
        except Exception as error:  # openpyxl passes on whatever zip, XML or a cell raises
            raise InputError(
                f"{file.name} is not a whole .xlsx workbook ({first_line(error)}); save it as CSV."
            ) from error
        if rows is None:
            return
        yield rows
