"""The one rule for writing, and results that are damaged, stale or interrupted."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import RELEASED, simulated

import causalprobe as cp
from causalprobe.files.destination import Destination
from causalprobe.study.api.opening import default_folder
from causalprobe.study.stored import load_results

MINE = "my own work\n"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def table():
    return simulated(datasets=2, items=8)


@pytest.fixture(scope="module")
def checked(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checked")
    table.to_csv(folder / "table.csv", index=False)
    cp.check(table, folder)
    return folder


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(RELEASED / "run-v1", tmp_path / "run")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("compare TABLE", "answers.csv"),
        ("check TABLE", "analysis.json"),
        ("simulate --datasets 1 --items 2 --radii 1", "truth.csv"),
        ("power TABLE --simulations 10 --intervention match-subject", "power.png"),
        ("test TABLE --outcome prob", "tests.csv"),
        ("report FOLDER --format latex", "report.tex"),
        ("report FOLDER --format markdown", "figures/assumption-1.png"),
    ],
)
def test_a_users_file_is_replaced_only_on_request(command, name, checked, tmp_path, invoke):
    places = {"TABLE": checked / "table.csv", "FOLDER": checked}
    words = [*(places.get(word, word) for word in command.split()), "--out", tmp_path]
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(MINE)
    message = invoke(*words, fails=True)
    assert str(tmp_path / name) in message and "--overwrite" in message
    assert contents(tmp_path) == {name: MINE.encode()}
    invoke(*words, "--overwrite")
    assert Destination(tmp_path).is_ours(name) and contents(tmp_path)[name] != MINE.encode()


@pytest.mark.parametrize("command", ["analyze", "fit"])
def test_the_refusal_comes_before_the_work(command, tmp_path, invoke):
    (tmp_path / "parameters.csv").write_text(MINE)
    assert "parameters.csv" in invoke(
        command, tmp_path / "absent.csv", "--out", tmp_path, fails=True
    )


def test_a_command_never_replaces_its_own_input(table, tmp_path, invoke):
    table.to_csv(source := tmp_path / "comparisons.csv", index=False)
    (tmp_path / "link.csv").symlink_to(source)
    before = contents(tmp_path)
    for given in (source, tmp_path / "link.csv"):
        assert "own input" in invoke("compare", given, "--out", tmp_path, "--overwrite", fails=True)
    assert contents(tmp_path) == before


def test_what_a_user_has_edited_is_no_longer_ours(table, tmp_path):
    cp.check(table, tmp_path)
    path = tmp_path / "assumptions.csv"
    pd.read_csv(path).assign(my_notes="read").to_csv(path, index=False)
    with pytest.raises(cp.InputError, match="has changed since"):
        cp.check(table, tmp_path)


def test_what_the_release_wrote_is_ours(released):
    ours = shutil.copytree(RELEASED / "written-v1", released, dirs_exist_ok=True)
    names = [name for name in contents(ours) if name != "manifest.json" and "samples/" not in name]
    assert len(names) > 20 and not [name for name in names if not Destination(ours).is_ours(name)]
    for name in ("pairs.csv", "power.csv", "report.tex", "report.html", "report.md"):
        (ours / name).write_text(MINE)
        assert not Destination(ours).is_ours(name)
    assert not Destination(ours).is_ours("power.png")


def test_tables_with_like_names_get_their_own_folders():
    names = ["bert.layer4.csv", "bert.layer8.csv.gz", "-", ["a.csv", "b.csv"]]
    assert [default_folder(x).name for x in names] == [
        "bert.layer4",
        "bert.layer8",
        "analysis",
        "a+b",
    ]


def test_results_of_other_samples_are_set_aside_whole(released):
    before = load_results(released)
    cp.check(released, released)
    assert list(load_results(released).steps) == ["check"]
    assert not (released / "parameters.csv").exists() and not (released / "posterior.nc").exists()
    aside = load_results(released / "superseded-1")
    assert all(table.equals(aside.tables[name]) for name, table in before.tables.items())
    assert (released / "superseded-1" / "posterior.nc").exists()


def test_every_column_tells_one_table_from_another(table, tmp_path):
    cp.check(table, tmp_path)
    cp.compare(table, tmp_path)
    assert list(load_results(tmp_path).steps) == ["check", "compare"]
    cp.check(table.assign(n_subspace=1 - table["n_subspace"]), tmp_path)
    assert list(load_results(tmp_path).steps) == ["check"]


@pytest.mark.heavy
def test_a_report_goes_when_its_results_change(table, tmp_path):
    cp.check(table, tmp_path)
    report = cp.report(tmp_path)
    cp.check(table, tmp_path)
    assert report.exists()
    cp.compare(table, tmp_path)
    assert not report.exists()


def lines(text):
    return text.splitlines(keepends=True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: "".join(lines(text)[: len(lines(text)) // 2]),
        lambda text: text[: len(text) // 2],
        lambda text: text.replace("verdict", "result", 1),
    ],
)
def test_a_damaged_table_is_named(damage, checked, released, tmp_path):
    for folder in (released, shutil.copytree(checked, tmp_path / "copy")):
        path = folder / "assumptions.csv"
        path.write_text(damage(path.read_text("utf-8")), "utf-8")
        with pytest.raises(cp.InputError, match=r"assumptions\.csv"):
            cp.report(folder)


def test_a_record_that_lacks_a_key_is_named(released):
    record = json.loads((released / "analysis.json").read_text("utf-8"))
    del record["steps"]["compare"]["margins"]
    (released / "analysis.json").write_text(json.dumps(record))
    with pytest.raises(cp.InputError, match=r"lacks the key steps\.compare\.margins"):
        cp.report(released)


STOPPED = """
import os, signal, sys
from causalprobe.cli.app import main
from causalprobe.study.api import analysis
stage, stop = sys.argv.pop(1), getattr(signal, sys.argv.pop(1))
signal.signal(signal.SIGINT, signal.default_int_handler)
work = getattr(analysis, stage)
setattr(analysis, stage, lambda *args: (work(*args), os.kill(os.getpid(), stop))[0])
main()
"""


@pytest.mark.parametrize(
    ("stage", "stop", "status"),
    [
        ("compare_step", "SIGINT", 130),
        ("check_step", "SIGKILL", -9),
        ("write_report", "SIGINT", 130),
        ("write_report", "SIGKILL", -9),
    ],
)
@pytest.mark.slow
def test_a_stop_at_any_stage_keeps_the_old_results(stage, stop, status, released):
    before = contents(released)
    arguments = [stage, stop, "analyze", released, "--posterior-draws", "10"]
    stopped = subprocess.run([sys.executable, "-c", STOPPED, *arguments], capture_output=True)
    assert stopped.returncode == status and b"Traceback" not in stopped.stderr
    assert before.items() <= contents(released).items()
    assert cp.report(released).is_file()


KILLED = """
import os, pathlib, signal, sys
from causalprobe.files.destination import Destination
folder, fatal, stop = pathlib.Path(sys.argv[1]), int(sys.argv[2]), getattr(signal, sys.argv[3])
signal.signal(signal.SIGINT, signal.default_int_handler)
moves = []
def audit(event, _):
    if event == "os.rename":
        moves.append(1)
        if len(moves) == fatal:
            os.kill(os.getpid(), stop)
sys.addaudithook(audit)
with Destination(folder).staging() as stage:
    for name in "abc":
        (stage / name).write_text("new")
"""


@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_a_kill_at_any_move_leaves_the_old_files_or_the_new(stop, tmp_path):
    seen = set()
    for fatal in range(1, 7):
        to = Destination(tmp_path / str(fatal))
        with to.staging() as stage:
            for name in "abc":
                (stage / name).write_text("old")
        killed = subprocess.run(
            [sys.executable, "-c", KILLED, to.folder, str(fatal), stop], capture_output=True
        )
        to.check("abc")  # as any later command does
        states = {Path(to.folder, name).read_text() for name in "abc"}
        assert killed.returncode and len(states) == 1
        seen |= states
    assert seen == {"old", "new"}


def test_a_wrong_type_is_named(table):
    for call in (
        lambda: cp.compare(3),
        lambda: cp.compare(table, margins=(0.8, 1.25)),
        lambda: cp.fit(table, draws="many"),
        lambda: cp.Layout(items="60"),
        lambda: cp.paired_test(table, outcome=["prob"]),
    ):
        with pytest.raises(cp.InputError, match="must be"):
            call()


def test_numpys_integers_give_the_run_that_plain_ones_do(tmp_path):
    plain, other = (
        cp.simulate(tmp_path / kind.__name__, layout=cp.Layout(items=kind(2)), seed=kind(3))
        for kind in (int, np.int64)
    )
    assert plain.manifest == other.manifest and plain.samples().equals(other.samples())
