"""Every command. Each parses, calls one public function and prints."""

import io
import os
import sys
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

import causalprobe as cp
from causalprobe.circuits.command import circuit
from causalprobe.cli import options
from causalprobe.errors import InputError
from causalprobe.evaluation.command import evaluate
from causalprobe.paired.command import test
from causalprobe.patching.command import patch
from causalprobe.progress import note
from causalprobe.spelling import SPELL_OUT
from causalprobe.steering.command import steer
from causalprobe.study.command.analysis import analyze, check, compare, fit
from causalprobe.study.command.planning import power, simulate
from causalprobe.study.command.sampling import run, sample, sweep
from causalprobe.subspaces.probes.command import evaluate_probe, train_probe


def report(
    folder: Annotated[Path, typer.Argument(help="A folder of results.", metavar="DIR")],
    out: options.Out = None,
    format: options.Format = "html",
    overwrite: options.Overwrite = False,
) -> None:
    """Render stored results again, without refitting."""
    print(f"Report: {cp.report(folder, out, format=format, overwrite=overwrite)}")


STUDY = (run, sample, sweep, analyze, compare, check, fit, simulate, power)
COMMANDS = (*STUDY, patch, circuit, steer, evaluate, test, report)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in COMMANDS:
    app.command()(options.with_groups(command))
probe_app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
probe_app.command("train")(options.with_groups(train_probe))
probe_app.command("eval")(options.with_groups(evaluate_probe))
app.add_typer(probe_app, name="probe", help="Train and score structural probes.")


def _version(wanted: bool) -> None:
    if wanted:
        print(f"causalprobe {metadata.version('causalprobe')}")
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
        where = f" ({error.filename})" if error.filename else ""
        sys.exit(f"Error: {error.strerror or error}{where}.")
    except SystemExit as stop:
        if stop.code == 130:
            note("Interrupted. What was written is kept, and the same command resumes.")
        raise
