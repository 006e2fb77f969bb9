"""`causalprobe test`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import causalprobe as cp
from causalprobe.cli import options


def _column(help: str) -> Any:
    return Option(help=help, metavar="COLUMN")


def _columns(help: str) -> Any:
    return Option(help=help, metavar="A,B")


@dataclass(frozen=True)
class QuestionOptions:
    """These have the names of the keywords of `paired_test`."""

    outcome: Annotated[str, _column("Any real-valued or 0/1 column.")]
    condition: Annotated[
        str | None, _column("Each other level of it is compared with --reference.")
    ] = None
    reference: Annotated[
        str | None, Option(help="The level of --condition to subtract.", metavar="LEVEL")
    ] = None
    minus: Annotated[str | None, _column("For a wide table: the column to subtract.")] = None
    unit: Annotated[list[str] | None, _columns("What names one item. [default: a row]")] = None
    clusters: Annotated[
        list[str] | None, _columns("Crossed factors to generalise over. [default: the unit]")
    ] = None
    strata: Annotated[str | None, _column("Its levels count equally, as datasets do.")] = None
    by: Annotated[
        list[str] | None, _columns("One test for each combination, corrected as a family.")
    ] = None
    draws: Annotated[
        str | None, _column("Names the reference's draws, such as random directions.")
    ] = None
    repeats: Annotated[
        bool, Option("--repeats", help="The reference's rows for a unit are plain repeats.")
    ] = False
    margin: Annotated[float | None, Option(help="An effect within ± this is equivalent.")] = None


def test(
    files: Annotated[
        list[Path],
        Argument(help="Tables or runs; several are stacked, with their names as `source`."),
    ],
    question: QuestionOptions,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Test paired differences in any table, allowing for crossed factors."""
    out = out or Path("runs", "test")
    lists = {name: ",".join(x) for name, x in vars(question).items() if isinstance(x, list)}
    keywords: dict[str, Any] = vars(question) | lists
    result = cp.paired_test(files, out, **keywords, overwrite=overwrite)
    print(f"{result}\nWritten to {out}; the report is tests.html.")
