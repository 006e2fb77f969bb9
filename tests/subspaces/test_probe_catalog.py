"""A new run has eight probes, and one that is resumed keeps those that it began with."""

import json
from dataclasses import replace

import pandas as pd
import pytest
import tiny
from inputs import ROOT

import causalprobe as cp
from causalprobe.subspaces.probes.catalog import find_probes, shipped_probe

NOUNS = ("pilot", "king", "doctor")
SMALL = cp.Design(items=2, radii=1, draws=1, arms="match-subject")


def test_the_five_probes_that_runs_began_with_are_still_shipped():
    labels = [shipped_probe(seed).label for seed in range(5)]
    assert labels == ["p-35bd3d85", "p-2d8208d3", "p-caf30156", "p-7c30d9cc", "p-1fa652b4"]


def test_a_cached_probe_stands_before_a_shipped_one_only_in_a_run_that_began_with_it(
    model, tmp_path, monkeypatch
):
    treebank = tiny.save_treebank(tmp_path / "t.conllu")
    begun = cp.sample(tmp_path / "run", SMALL, model=model, layer=1, probes=2, treebank=treebank)
    first, cached = find_probes(model, {1: 2}, None)[1]
    newer = replace(cached, B=2 * cached.B)
    monkeypatch.setattr(
        "causalprobe.subspaces.probes.catalog.shipped_probe", [first, newer].__getitem__
    )
    assert find_probes(model, {1: 2}, None)[1][1].label == newer.label
    assert cp.sample(tmp_path / "run", SMALL, model=model, layer=1).manifest == begun.manifest


@pytest.mark.slow
def test_a_patching_run_keeps_its_five_probes(model, tmp_path, capsys):
    treebank = tiny.save_treebank(tmp_path / "t.conllu")
    (tmp_path / "items.csv").write_text(
        "text\n"
        + "".join(
            f"The {{subject: {x}|{x}s}} near the {y} {{answer: is|are}} tall.\n"
            for x in NOUNS
            for y in NOUNS
        )
    )

    def probes_of(name, **options):
        items, out = tmp_path / "items.csv", tmp_path / name
        cp.patch(items, out=out, model=model, layers=[1], subspace="structural", **options)
        return pd.read_csv(out / "items.csv")["probe"].nunique()

    assert probes_of("old", treebank=treebank, probes=5) == 5
    assert probes_of("old", treebank=treebank) == 5
    assert capsys.readouterr().err.count("cached as") == 5
    assert probes_of("new", treebank=treebank) == 8
    assert probes_of("old") == 5


def test_bert_finds_the_eight_probes_of_the_published_run(bert):
    record = json.loads((ROOT / "reports" / "default" / "analysis.json").read_text("utf-8"))
    published = [probe["sha256"] for probe in record["samples"]["manifest"]["probes"]]
    found = find_probes(bert, {7: None}, None)[7]
    assert len(found) == 8 and [probe.sha256 for probe in found] == published
