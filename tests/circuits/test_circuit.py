"""`circuit` against plain hooks, and on a model whose circuit is known."""

import json
import shutil
from unittest import mock

import bytewise
import numpy as np
import pandas as pd
import planted
import pytest
from circuit_oracle import estimates
from named_hooks import Hooks
from patched import effects

import causalprobe as cp
from causalprobe.circuits.arms import circuit_arms
from causalprobe.circuits.items import read_circuit
from causalprobe.prompts.places import places_table

PLANTED = ["L0H3:answer", "L1H7:answer", "L2H12:answer"]


def run(table, out, model, sites, **options):
    with mock.patch("causalprobe.reporting.stored.ResultFiles._write_report"):
        return cp.circuit(table, out, model=model, sites=sites, **options)


def verdicts(result):
    both = result.claims.query("ablation == 'both'")
    return dict(
        zip((both["claim"] + " " + both["group"]).str.strip(), both["verdict"], strict=True)
    )


def same_answers(hooks):
    """Each clean prompt favours its answer more than its donor does, so that R is positive."""
    for number, noun in enumerate(bytewise.NOUNS[:6]):
        rest = " near the king" if number % 2 else " here"
        prompts, answers = [f"The {noun}{rest}", f"The {noun}s{rest}"], [[" is it"], [" are"]]
        clean, corrupted = (hooks.difference(hooks.ids(x), *answers) for x in prompts)
        yield (*prompts, *(answers if clean > corrupted else answers[::-1]), rest)


@pytest.mark.parametrize(
    ("kind", "sites"),
    [
        ("causal", ["L0H1:diff1:a", "L1H0:answer:a", "L1H1", "L0.mlp:diff1"]),
        ("grouped", ["L0H1:diff1:a", "L1H2::a", "L2H3:answer"]),
        ("grouped", ["L0N3", "L1N5:answer", "L1.attn"]),
    ],
)
def test_every_estimate_equals_plain_hooks(kind, sites, tmp_path, monkeypatch):
    folder = bytewise.save_model(tmp_path / "model", kind)
    model, hooks = cp.load_model(folder, device="cpu"), Hooks(folder)
    rows = list(same_answers(hooks))[:5]
    table = pd.DataFrame(rows, columns=["clean", "corrupted", "answer", "wrong", "template"])
    # A random model does no task, and the oracle needs no more than two rivals.
    monkeypatch.setattr("causalprobe.inference.judging.Judge.positive", lambda *_: True)
    monkeypatch.setattr("causalprobe.circuits.api.in_range", lambda *_: None)
    claims = run(table, tmp_path / "out", model, sites, random=2).claims.query("ablation != 'both'")
    places = read_circuit(places_table(sites))
    rivals = [arm.places for arm in circuit_arms(places, model, 2, 0) if arm.name == "random"]
    items = [
        {"clean": hooks.ids(a), "donor": hooks.ids(b), "answers": answers, "template": template}
        | {"regions": {"diff1": [2], "answer": [len(hooks.ids(a)) - 1]}}
        for a, b, *answers, template in rows
    ]
    for ablation, own in claims.groupby("ablation"):
        expected = estimates(hooks, items, places, rivals, ablation)
        assert [*own["estimate"], own["prompt_error"].iloc[0]] == pytest.approx(expected, abs=1e-4)
        assert np.median(np.abs(expected)) > 0.01


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    folder = planted.save_model(
        tmp_path_factory.mktemp("planted"), 3, 16, [(0, 3), (1, 7), (2, 12)]
    )
    return cp.load_model(folder, device="cpu")


NOUNS = planted.items()[["text"]]
FEW = NOUNS[(NOUNS.index + NOUNS.index // 20) % 20 < 10]  # ten templates


def test_the_planted_circuit_passes_every_claim_and_reports_again(known, invoke, tmp_path):
    FEW.to_csv(tmp_path / "nouns.csv", index=False)
    sites = pd.DataFrame([x.split(":") for x in PLANTED], columns=["Site", "Region"])
    sites.assign(group=["<b>", "b_%", ""]).to_csv(tmp_path / "circuit.csv", index=False)
    flags = "--model", known.name, "--sites", tmp_path / "circuit.csv", "--out", tmp_path / "out"
    said = invoke("circuit", tmp_path / "nouns.csv", *flags)
    assert said.startswith("The circuit is sufficient.") and "keeps 100% under swap" in said
    claims = pd.read_csv(tmp_path / "out" / "claims.csv")
    assert (
        " ".join(claims.columns[:10])
        == "dataset claim group ablation estimate ci_low ci_high p_adjusted verdict reason"
    )
    assert len(claims) == 18 and set(claims["verdict"]) == {"yes"}
    assert claims.query("ablation == 'both'")["estimate"].isna().all()
    page = (tmp_path / "out" / "report.html").read_text()
    shutil.rmtree(tmp_path / "out" / "samples")
    assert cp.report(tmp_path / "out", tmp_path / "again").read_text() == page and "<b>" not in page


@pytest.mark.slow
def test_a_cluster_gives_the_same_claims(known, client, tmp_path):
    here = run(FEW, tmp_path / "here", known, PLANTED)
    there = run(FEW, tmp_path / "there", known, PLANTED, scheduler=client)
    assert cp.Run(tmp_path / "there").manifest["model"]["device"].startswith("cluster")
    pd.testing.assert_frame_equal(here.claims, there.claims, atol=1e-5)


def test_a_part_left_out_is_missed_and_an_idle_one_is_not_needed(known, tmp_path):
    found = verdicts(run(FEW, tmp_path, known, [*PLANTED[:2], "L2H0:answer"]))
    assert (found["sufficient"], found["necessary"]) == ("no", "no")
    assert (found["needed L0H3"], found["needed L2H0"]) == ("yes", "no")


def test_the_circuit_of_all_sites_is_exactly_sufficient_and_never_specific(known, tmp_path):
    sites = [{"site": f"L{b}H{h}", "group": "all"} for b in range(3) for h in range(16)]
    claims = run(FEW, tmp_path, known, sites).claims.query("ablation != 'both'").set_index("claim")
    assert (claims.loc["sufficient", ["estimate", "ci_low", "ci_high"]] == 1).all(axis=None)
    assert set(claims.loc["specific", "verdict"]) == {"undecided"} and set(
        claims.loc["specific", "p_adjusted"]
    ) == {1}


def test_a_row_may_name_a_site_alone(tmp_path):
    (tmp_path / "c.csv").write_text("site,region,group\nL9H9,answer,movers\nL9H6,,\nL5H5,s2,\n")
    assert [place[1:] for place in read_circuit(tmp_path / "c.csv")] == [
        ("answer", "movers"),
        ("all", "L9H6"),
        ("s2", "L5H5"),
    ]


def test_a_random_circuit_keeps_the_kinds_blocks_and_regions(known):
    places = read_circuit(places_table(["L0H3:answer", "L0H3:subject", "L0H4", "L1.mlp:answer"]))
    rivals = [arm.places for arm in circuit_arms(places, known, 300, 0) if arm.name == "random"]
    for one, same, other, mlp in rivals:
        assert (
            one.site == same.site != other.site
            and one.site.whole == other.site.whole == places[0].site.whole
        )
        assert [x.region for x in (one, same, other, mlp)] == ["answer", "subject", "all", "answer"]
    assert {x[0].site.unit for x in rivals} == set(range(16))
    assert {str(x[3].site) for x in rivals} == {"L0.mlp", "L1.mlp", "L2.mlp"}


@pytest.mark.slow
def test_a_patch_result_is_a_circuit_and_is_known_to_flatter_it(known, tmp_path):
    found = effects(FEW, tmp_path / "patch", known, component="heads", regions="answer")
    result = run(FEW, tmp_path / "same", known, tmp_path / "patch")
    record = json.loads((tmp_path / "same" / "claims.json").read_text())
    assert [f"{site}:{region}" for site, region, _ in record["circuit"]] == PLANTED
    assert "40 of these 40 items were in the run of patch" in result.notes[0]
    fresh = NOUNS.drop(FEW.index)[::2].iloc[:, :1].assign(template="")
    assert not any(
        "flattered" in x for x in run(fresh, tmp_path / "new", known, tmp_path / "patch").notes
    )
    assert "not known here" in run(FEW, tmp_path / "same", known, found).notes[0]


def test_a_run_resumes_and_drops_what_cannot_be_ablated(known, tmp_path):
    odd = [
        "{subject: n1|n1s t3} t0 {answer: is|are}",
        "{subject: n1|n1s} t1 t2 t3 t4 t5 {answer: is|are}",
    ]
    table = pd.concat([NOUNS[NOUNS["text"].str.contains(" t[03] ")], pd.DataFrame({"text": odd})])
    result = run(table, tmp_path, known, PLANTED)
    assert "unequal lengths" in result.notes[0] and "no other donor" in result.notes[1]
    assert set(result.levels["factor"]) == {"template"} and set(result.claims["in_each"]) == {
        "template"
    }
    (tmp_path / "samples" / "part-00003.parquet").unlink()
    pd.testing.assert_frame_equal(run(table[::-1], tmp_path, known, PLANTED).claims, result.claims)
    with pytest.raises(cp.InputError, match="other settings"):
        run(table, tmp_path, known, PLANTED[:2])


def test_a_model_that_does_not_do_the_task_is_named(known, tmp_path):
    reversed_answers = FEW["text"].str.replace(r"(is|are)\|(is|are)", r"\2|\1", regex=True)
    with pytest.raises(cp.InputError, match="not shown to do this task"):
        run(reversed_answers[:20].to_frame(), tmp_path, known, PLANTED)


@pytest.mark.parametrize(
    ("sites", "options", "cause"),
    [
        ([], {}, "circuit is empty"),
        ("", {}, "circuit is empty"),
        (None, {}, "Give the circuit with --sites"),
        ("L0H1,9.6", {}, "row 2, column site: '9.6' is not a site"),
        ("L3H0", {}, "has no L3H0"),
        ("L0H16", {}, "has no L0H16"),
        ("L0H1:verb", {}, "No item has the region verb"),
        ("L0.resid", {}, "L0.resid is none"),
        ("L0H1,L1.attn", {}, "not both"),
        ("missing.csv", {}, "does not exist"),
        ("L0H1", {"random": 18}, "between 19 and"),
        ("L0H1", {"clusters": "nouns"}, "no region or column"),
        (None, {"task": "ioi"}, "that of --model gpt2"),
    ],
)
def test_bad_input_is_refused_with_its_cause(known, sites, options, cause, tmp_path):
    with pytest.raises(cp.InputError, match=cause):
        run(None if "task" in options else FEW, tmp_path / "out", known, sites, **options)
    assert not (tmp_path / "out").exists()
