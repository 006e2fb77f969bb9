"""Whatever stops a run, the same command finishes it with no row lost or doubled."""

import errno
import json
import os
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
import tiny
from helpers import LOCAL_CLUSTER, cli, command

import causalprobe as cp
from causalprobe.runs import cluster as cluster_code
from causalprobe.runs.resume import RunWriter

DESIGN = cp.Design(items=25)


@pytest.fixture(scope="module")
def whole(model, probe_file, tmp_path_factory):
    return cp.sample(
        tmp_path_factory.mktemp("whole"), DESIGN, model=model, probe=probe_file
    ).samples()


@pytest.fixture
def resume(model, probe_file, tmp_path):
    return lambda **options: cp.sample(tmp_path, DESIGN, model=model, probe=probe_file, **options)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
@pytest.mark.slow
def test_a_stopped_run_resumes_and_keeps_others_out_meanwhile(
    how, tiny_folder, probe_file, whole, resume, tmp_path
):
    arguments = command(
        "sample",
        "--out",
        tmp_path,
        "--items",
        25,
        "--model",
        tiny_folder,
        "--probe",
        probe_file,
        "--device",
        "cpu",
    )
    # A shell starts background jobs with SIGINT ignored, and a child would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        signal.signal(signal.SIGINT, before)
        while not (tmp_path / "samples" / "part-00001.parquet").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(cp.InputError, match="Another causalprobe command is writing"):
                resume()
        finally:
            process.send_signal(how)
            process.send_signal(signal.SIGCONT)
        printed = process.communicate()[1]
    assert process.returncode and "Traceback" not in printed
    assert ("the same command resumes" in printed) == (how == signal.SIGINT)
    assert any("unfinished" in note for note in cp.check(tmp_path).notes)
    pd.testing.assert_frame_equal(resume().samples(), whole, atol=1e-6)
    assert not list((tmp_path / "samples").glob(".*"))


@pytest.mark.slow
def test_a_full_disk_and_then_a_truncated_shard(whole, resume, tmp_path, monkeypatch):
    def full(_descriptor):
        if (tmp_path / "samples" / "part-00003.parquet").exists():
            raise OSError(errno.ENOSPC, "full")

    with (
        monkeypatch.context() as patch,
        pytest.raises(cp.InputError, match="No space left on device"),
    ):
        patch.setattr(os, "fsync", full)
        resume()
    kept, cut = (tmp_path / "samples" / f"part-0000{i}.parquet" for i in (0, 1))
    written = kept.stat().st_mtime_ns
    cut.write_bytes(cut.read_bytes()[:5000])
    pd.testing.assert_frame_equal(resume().samples(), whole, check_exact=True)
    assert kept.stat().st_mtime_ns == written


@pytest.mark.slow
def test_a_cluster_gives_the_same_table_though_a_worker_is_killed(whole, resume, monkeypatch):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOCAL_CLUSTER) as cluster,
        Client(cluster) as client,
    ):
        victims, write = [*client.run(os.getpid).values()][:1], RunWriter.write_shard

        def write_and_kill(self, index, content):
            write(self, index, content)
            if victims:
                os.kill(victims.pop(), signal.SIGKILL)

        monkeypatch.setattr(RunWriter, "write_shard", write_and_kill)
        table = resume(scheduler=cluster.scheduler_address).samples()
    assert not victims
    pd.testing.assert_frame_equal(table, whole, atol=1e-5, rtol=1e-5)


@pytest.fixture
def small_run(model, probe_file, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_code, "LOOK_SECONDS", 0.05)
    monkeypatch.setattr(cluster_code, "PAUSED_SECONDS", 0.3)
    design = cp.Design(items=1, radii=1, draws=1)
    return lambda **options: cp.sample(tmp_path, design, model=model, probe=probe_file, **options)


@pytest.mark.slow
def test_a_worker_that_pauses_for_memory_stops_the_run_and_says_why(small_run, capsys):
    from distributed import LocalCluster

    options = LOCAL_CLUSTER | {"processes": False, "protocol": "tcp", "memory_limit": "10MB"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        while cluster.scheduler.running:
            time.sleep(0.01)
        with pytest.raises(cp.InputError, match=r"limit of 0\.01 GB.*--memory-limit"):
            small_run(scheduler=cluster.scheduler_address)
    assert capsys.readouterr().err.count("has paused for want of memory") == 1
    assert small_run().finished


@pytest.mark.slow
def test_a_lost_scheduler_stops_the_run_and_says_why(small_run, tmp_path_factory, monkeypatch):
    file = tmp_path_factory.mktemp("dask") / "scheduler.json"
    arguments = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--scheduler-file", file]
    arguments += [
        "--host=127.0.0.1",
        "--port=0",
        "--no-dashboard",
        "--dashboard-address=127.0.0.1:0",
    ]
    with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as scheduler:
        try:
            while not (file.exists() and file.stat().st_size):
                assert scheduler.poll() is None
                time.sleep(0.02)
            # It dies while the run says that it is waiting for a worker.
            monkeypatch.setattr(cluster_code, "note", lambda _: (scheduler.kill(), time.sleep(0.5)))
            with pytest.raises(cp.InputError, match="scheduler was lost"):
                small_run(scheduler=json.loads(file.read_text())["address"])
        finally:
            scheduler.kill()
    assert small_run().finished


def test_bad_input_gets_one_sentence_and_loses_nothing(tiny_folder, probe_file, invoke, tmp_path):
    from causalprobe.subspaces.probes.catalog import SHIPPED

    base = (
        "sample",
        "--out",
        tmp_path / "run",
        "--model",
        tiny_folder,
        "--items",
        1,
        "--probe",
        probe_file,
    )
    invoke(*base)
    before = {path: path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()}
    tiny.random_probe(layer=tiny.LAYERS).save(tmp_path / "last.safetensors")
    for flags, message in [
        (("--seed", 1), "other settings (seed is 0 there and 1 here)"),
        (("--probe", SHIPPED), "was trained for google-bert/bert-base-cased"),
        (("--probe", tmp_path / "last.safetensors"), "needs a block after it"),
        (("--layer", 2), "for layer 1, not layer 2"),
        (("--stimuli", tmp_path / "absent.csv"), "does not exist"),
        (("--lexicon", "narrow"), "neither a file nor wide"),
        (("--model", tmp_path / "absent"), "does not exist"),
        (("--model", tmp_path), "Cannot load"),
        (("--device", "cuda:99"), "no such GPU"),
    ]:
        assert message in invoke(*base, *flags, fails=True)
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.slow
def test_an_unreachable_model(tmp_path):
    done = cli(
        "run",
        "--model",
        "nobody/nothing",
        "--out",
        tmp_path / "run",
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
    )
    assert (
        done.returncode == 1
        and done.stderr.count("\n") == 1
        and "Cannot load nobody/nothing" in done.stderr
    )
    assert not (tmp_path / "run").exists()
