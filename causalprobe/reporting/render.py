"""Blocks as HTML, Markdown, LaTeX or terminal text."""

import base64
import io
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

import jinja2
import rich.table
import rich.text
from rich import box
from rich.console import Console
from tabulate import tabulate

from causalprobe.files.destination import Destination
from causalprobe.files.writing import atomic, write_text
from causalprobe.reporting.blocks import SUBSCRIPT, Block, Heading, Picture, Table, Text, unfolded
from causalprobe.reporting.latex import input_files, latex
from causalprobe.spelling import printable

FORMATS = {"html": "html", "markdown": "md", "latex": "tex"}
REPORTS = ("report.html", "report.md", "report.tex", "methods.tex")


def _picture_bytes(picture: Picture, kind: str) -> bytes:
    from causalprobe.reporting.style import export  # matplotlib is slow to import

    return export(picture.draw, kind)


def _data_url(picture: Picture) -> str:
    kind, media = ("png", "png") if picture.raster else ("svg", "svg+xml")
    return f"data:image/{media};base64,{base64.b64encode(_picture_bytes(picture, kind)).decode()}"


def _subscripted(plain: str) -> str:
    """As HTML, with all else escaped."""
    return SUBSCRIPT.sub(r"\1<sub>\2</sub>", escape(plain, quote=False))


def html(blocks: Sequence[Block], title: str | None = None) -> str:
    """A whole page if it has a title, or else a fragment for a notebook."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("causalprobe.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "data_url": _data_url,
        "subscripted": _subscripted,
        "kind": lambda block: type(block).__name__,
    }
    template = environment.get_template("blocks.html" if title is None else "page.html")
    return template.render(blocks=blocks, title=title)


def _cell(plain: str) -> rich.text.Text:
    return rich.text.Text(printable(plain, sys.stdout))  # before the columns are measured


def text(blocks: Sequence[Block]) -> str:
    width = min(max(shutil.get_terminal_size((120, 24)).columns, 60), 160)
    console = Console(
        file=(out := io.StringIO()), width=width, color_system=None, force_jupyter=False
    )
    for block in unfolded(blocks):
        if isinstance(block, Table):
            table = rich.table.Table(
                box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), pad_edge=False, show_edge=False
            )
            for name in block.header:
                table.add_column(_cell(name), overflow="fold")
            for row in block.rows:
                table.add_row(*map(_cell, row))
            console.print(_cell(f"\n{block.title}"), table, "", sep="\n")
        elif isinstance(block, Heading | Text):
            style = block.style if isinstance(block, Text) else ""
            console.print(_cell("Warning: " * (style == "warning") + block.text))
            console.line(style == "lead")
    lines = "\n".join(line.rstrip() for line in out.getvalue().splitlines())
    return printable(re.sub(r"\n{3,}", "\n\n", lines).strip(), sys.stdout)


def _markdown_text(plain: str) -> str:
    marked = _subscripted(" ".join(plain.split()))
    return re.sub(r"([\\`*_\[\]|$~#!])", r"\\\1", marked)


def _markdown(blocks: Sequence[Block], title: str) -> Iterator[str]:
    for block in (Heading(title, 1), *unfolded(blocks)):
        if isinstance(block, Heading):
            yield f"{'#' * block.level} {_markdown_text(block.text)}"
        elif isinstance(block, Text):
            start = "> **Warning.** " if block.style == "warning" else ""
            yield start + _markdown_text(block.text)
        elif isinstance(block, Picture):
            caption = _markdown_text(block.caption)
            yield f"![{caption}](figures/{block.name}.png)\n\n{caption}"
        else:
            header, *rows = ([*map(_markdown_text, row)] for row in (block.header, *block.rows))
            yield f"**{_markdown_text(block.title)}**"
            yield tabulate(rows, header, tablefmt="github", disable_numparse=True)


def save_picture(picture: Picture, path: Path) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(_picture_bytes(picture, path.suffix[1:]))


def save_pictures(blocks: Sequence[Block], folder: Path, kind: str) -> None:
    for block in unfolded(blocks):
        if isinstance(block, Picture):
            save_picture(block, folder / f"{block.name}.{kind}")


def report_name(format: str, page: str = "report") -> str:
    return f"{page if format == 'html' else 'report'}.{FORMATS[format]}"


def write_document(
    blocks: Sequence[Block], title: str, folder: Path, format: str = "html", page: str = "report"
) -> Path:
    """`page`.html alone, or `report.md` or `report.tex` with its other files beside it."""
    if format == "html":
        content = html(blocks, title)
    elif format == "markdown":
        content = "\n\n".join(_markdown(blocks, title)) + "\n"
        save_pictures(blocks, folder / "figures", "png")
    else:
        content = latex(blocks, title) + "\n"
        save_pictures(blocks, folder / "figures", "pdf")
        for name, source in input_files(blocks):
            write_text(folder / name, source)
    write_text(path := folder / report_name(format, page), content)
    return path


def our_reports(to: Destination) -> Iterator[str]:
    parts = (*to.folder.glob("figures/*"), *to.folder.glob("tables/*"))
    return filter(to.is_ours, (*REPORTS, *(f"{path.parent.name}/{path.name}" for path in parts)))
