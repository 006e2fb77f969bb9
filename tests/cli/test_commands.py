import subprocess
import sys

import pandas as pd
import pytest
from helpers import EXAMPLES, cli

import causalprobe as cp


@pytest.fixture
def run(tmp_path, invoke):
    invoke(
        "simulate",
        "--out",
        tmp_path / "run",
        "--items",
        12,
        "--radii",
        1,
        "--alpha-ratio",
        "verb-spherical=2",
    )
    return tmp_path / "run"


def imported_by(*arguments):
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
        "from causalprobe.cli.app import main; main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        check=True,
    )
    return set(done.stdout.splitlines()[-1].split())


@pytest.mark.heavy
def test_help_and_compare_import_only_what_they_need(run):
    assert not imported_by("run", "--help") & {"numpy", "pandas", "torch"}
    modules = imported_by("compare", run)
    modules |= imported_by("test", run, "--outcome", "prob", "--out", run.parent / "test")
    assert "pandas" in modules and not modules & {"torch", "transformers", "pymc"}


@pytest.mark.heavy
def test_the_steps_one_by_one_make_a_report(run, invoke):
    printed = invoke("compare", run)
    assert "alpha-higher" in printed and len(printed.splitlines()) <= 40
    invoke("report", run)
    assert "tests (check) and the regression (fit)" in (run / "report.html").read_text()
    assert "A6'" in invoke("check", run)
    assert "Plain estimate" in invoke("fit", run, "--variant", "literal", "--posterior-draws", 50)
    invoke("report", run)
    assert "literal variant) was fitted" in (run / "report.html").read_text()
    assert pd.read_csv(run / "parameters.csv").query("parameter == 'epsilon'")["mean"].eq(0).all()


def test_an_unfinished_run_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("causalprobe.study.api.planning.SHARD_ROWS", 1000)
    layout = cp.Layout(datasets=2, items=20, radii=1)
    run = cp.simulate(tmp_path, layout=layout)
    whole, shard = run.samples(), tmp_path / "samples" / "part-00002.parquet"
    shard.write_bytes(shard.read_bytes()[:-100])
    assert not run.finished and "This run is unfinished" in str(cp.check(run))
    assert cp.simulate(tmp_path, layout=layout).samples().equals(whole)


def test_bad_input_gets_one_sentence_and_loses_nothing(run, invoke, tmp_path):
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    for arguments, message in [
        (("compare", tmp_path / "absent.csv"), "does not exist"),
        (("compare", tmp_path), "not a run's folder"),
        (("compare", run, "--metric", "accuracy"), "choose one of prob"),
        (("compare", run, "--reference", "clean"), "identity=clean"),
        (("compare", run, "--equivalence", 1.1, 1.2), "either side of 1"),
        (("check", EXAMPLES / "samples.parquet", "--out", run), "holds another run"),
        (("check", run, "--out", run / "truth.csv"), "Cannot write"),
        (("simulate", "--out", run, "--items", 13), "other settings"),
        (("simulate", "--items", 10**9), "between"),
        (("power", run, "--ratio", 1), "nothing to detect"),
        (("run", "--draws", 0), "draws must be between 1 and"),
    ]:
        assert message in invoke(*arguments, fails=True)
    assert all(path.read_bytes() == content for path, content in before.items())


def test_an_error_leaves_no_traceback(tmp_path):
    done = cli("analyze", tmp_path / "absent.csv")
    assert (done.returncode, done.stderr) == (
        1,
        f"Error: {tmp_path / 'absent.csv'} does not exist.\n",
    )
