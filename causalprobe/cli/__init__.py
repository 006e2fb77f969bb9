"""The command line: each command parses, calls one public function and prints."""

import io
import os
import sys
from typing import Annotated

import typer

from causalprobe.cli import analysis, evaluation, patching, planning, probes, sampling, testing
from causalprobe.errors import InputError
from causalprobe.spelling import SPELL_OUT

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *sampling.COMMANDS,
    patching.patch,
    evaluation.evaluate,
    *analysis.COMMANDS,
    *planning.COMMANDS,
    testing.test,
):
    app.command()(command)
app.add_typer(probes.app, name="probe")


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"causalprobe {version('causalprobe')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Test causal claims about what a language model's representations do.

    Start with `causalprobe run`.
    """


def main() -> None:
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=SPELL_OUT)
    try:
        app(prog_name="causalprobe")
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(
            f"Error: {error.strerror or error}{f' ({error.filename})' if error.filename else ''}."
        )
    except SystemExit as stop:
        if stop.code == 130:
            print(
                "Interrupted. What was written is kept, and the same command resumes.",
                file=sys.stderr,
            )
        raise
