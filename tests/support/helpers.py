"""What tests of both halves share. Nothing here imports torch."""

import logging
import os
import shutil
import subprocess
import sys

import pytest
from inputs import DATA, ROOT

from causalprobe import Layout, Truth
from causalprobe.study.simulation.simulator import Simulator

EXAMPLES = ROOT / "data"
RELEASED = ROOT / "tests" / "released"
# With no dashboard address dask still serves HTTP on 8787, where two clusters would collide.
LOCAL_CLUSTER = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "silence_logs": logging.CRITICAL,
}


def public_data(*parts):
    path = DATA.joinpath(*parts)
    if not path.exists():
        pytest.skip(
            f"the public data set {parts[0]} is absent; docs/development.md says where it goes"
        )
    return path


def simulated(truth=None, seed=0, **layout):
    """A samples table. One radius keeps every fit in the suite on one compiled model."""
    return Simulator(truth or Truth(), Layout(**{"radii": 1} | layout), seed).table()


def primary(result, rule):
    rows = result.comparisons
    return rows[rows["primary"] & (rows["rule"] == rule)].set_index("intervention")


def command(*arguments):
    return [sys.executable, "-m", "causalprobe", *map(str, arguments)]


def cli(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, **options)


def pdflatex(source):
    """Compile it, and return the log."""
    if not shutil.which("pdflatex") or subprocess.call(["kpsewhich", "t2aenc.def"]):
        assert not os.environ.get("CI"), "CI installs pdflatex"
        pytest.skip("pdflatex, with its Cyrillic package, is not on PATH")
    compiled = subprocess.run(
        ["pdflatex", "-halt-on-error", source.name],
        cwd=source.parent,
        capture_output=True,
        stdin=subprocess.DEVNULL,
    )
    assert compiled.returncode == 0, compiled.stdout[-1000:]
    return source.with_suffix(".log").read_text("latin-1")
