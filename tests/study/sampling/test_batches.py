"""Items run together by the engine's batch size, whatever the shards' size."""

import numpy as np
import pandas as pd
import pytest
import tiny
from dispatches import Dispatches

import causalprobe as cp
from causalprobe.engine.compute import single_threaded
from causalprobe.study.sampling.sampler import Sampler

PROBES = [cp.Probe(np.random.default_rng(n).normal(size=(6, tiny.WIDTH)), 1) for n in range(5)]


@pytest.fixture
def watched(tiny_folder, tmp_path, monkeypatch):
    """A function that samples, and gives the run with each batch's rows and operations."""
    model, call = cp.load_model(tiny_folder, device="cpu"), Sampler.__call__

    def sample(name, batch_tokens, items, **options):
        batches = []

        def counted(sampler, batch):
            with Dispatches() as seen:
                table = call(sampler, batch)
            batches.append((len(table), seen))
            return table

        monkeypatch.setattr(Sampler, "__call__", counted)
        monkeypatch.setattr(model.engine, "batch_tokens", batch_tokens)
        options = {"probe": PROBES[0]} | options
        with single_threaded():
            return cp.sample(
                tmp_path / name, cp.Design(items=items), model=model, **options
            ), batches

    return sample


def test_a_large_batch_spans_shards_with_few_operations_and_none_that_waits(watched):
    run, batches = watched("run", 2**16, items=12, probe=PROBES)
    rows, seen = batches[0]
    assert rows > 5 * run.manifest["shard_rows"]
    assert seen.count <= rows and not seen.waits
    assert run.manifest["model"]["rung"] == "branches"


@pytest.mark.slow
def test_the_batch_size_changes_no_shards_rows(watched):
    def halfway(p):
        assert p.d.shape == (6,) and p.S.shape == (2, 6) and p.r.shape == p.k.shape == (2, 1)
        return p.d.add_(p.s) / 2 + p.k * p.S

    options = {"items": 2, "probe": PROBES[:2], "interventions": [halfway]}
    (small, many), (large, few) = (watched(str(n), n, **options) for n in (1000, 2**16))
    assert len(many) > 5 and len(few) == 1
    for index in range(2):
        tables = (pd.read_parquet(run.shard(index)) for run in (small, large))
        pd.testing.assert_frame_equal(*tables, rtol=1e-3, atol=1e-4)


def test_a_resumed_run_samples_only_the_shards_that_it_lacks(watched):
    run, _ = watched("run", 2**16, items=4)
    whole = run.samples()
    for index in (1, 3):  # the last is short
        run.shard(index).unlink()
    run, ((rows, _),) = watched("run", 2**16, items=4)
    assert rows == len(whole) - 2 * run.manifest["shard_rows"]
    pd.testing.assert_frame_equal(run.samples(), whole, rtol=1e-3, atol=1e-4)


@pytest.mark.slow
def test_more_items_make_no_larger_batch(watched):
    few, many = (max(rows for rows, _ in watched(str(n), 2048, n)[1]) for n in (1, 10))
    assert many <= 1.2 * few
