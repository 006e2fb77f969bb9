"""The samples table against a forward hook on the unmodified model."""

import json
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import tiny
import torch
from oracle import hooked_logits, unmodified
from positive_control import with_number_direction

import causalprobe as cp
from causalprobe.prompts.agreement.candidates import candidate_stimuli
from causalprobe.runs.resume import RunWriter
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.evidence import scopes
from causalprobe.study.arms import BORROWING_RIVALS, FAR_RADII, MATCH_PCA
from causalprobe.study.samples.schema import TYPES
from causalprobe.study.samples.source import item_means
from causalprobe.study.sampling.decoders import Decoders, fit_decoders
from causalprobe.study.sampling.plan import Plan, make_grid
from causalprobe.study.sampling.sampler import Sampler
from causalprobe.subspaces.probes.catalog import SHIPPED

KEYS = ["dataset", "item", "intervention", "radius", "control", "swapped", "draw"]
SMALL = cp.Design(items=2, radii=2)


def planned(model, probe, design):
    design = design.resolved()
    plan = Plan(design, make_grid(design, ()), candidate_stimuli(design), model, [probe])
    return plan, plan.job(plan.calibration.weights, plan.calibration.scales, plan.for_rivals())


@pytest.mark.parametrize("which", ["model", "bert"])
def test_every_intervention_gives_the_logits_of_a_plain_hook(which, request):
    model = request.getfixturevalue(which)
    probe = cp.load_probe(SHIPPED) if which == "bert" else tiny.random_probe()
    plan, job = planned(model, probe, cp.Design(items=1, radii=1, draws=1))
    theirs, in_float32 = unmodified(model.name).double(), unmodified(model.name)
    sampler, items = Sampler(model, job), plan.items[:2]
    tables = sampler(items).to_pandas().groupby("item")
    clean, _ = sampler.clean_pass(items)
    arms, vectors, _ = sampler.moved(items, clean)
    ours = sampler.patched_pass(items, vectors, clean.subject_twin, arms["swaps_subject"])
    for index, item in enumerate(items):
        table = tables.get_group(item.name).reset_index()
        assert table["intervention"].nunique() == 17

        flipped = torch.tensor((table["intervention"] == "swap-subject").to_numpy())[:, None]
        at = item.sentence
        replacements = {
            at.distractor: vectors[index].double(),
            at.subject: torch.where(flipped, clean.subject_twin[index], clean.s[index]),
        }
        logits = hooked_logits(theirs, at.ids, job.layer, at.verb, replacements)
        error = (ours[index] - logits[:, job.scorer.tokens]).abs().amax(1).numpy()
        # The farthest vectors are 20 and 40 times the usual length, and magnify float32's rounding.
        # There oneDNN's long sums round up to four times as much as the plain hook's own.
        far = torch.tensor(table["radius"].isin(FAR_RADII[-2:]).to_numpy())
        of_far = {position: x[far] for position, x in replacements.items()}
        rounded = hooked_logits(in_float32, at.ids, job.layer, at.verb, of_far)
        own_error = (rounded - logits[far])[:, job.scorer.tokens].abs().max().item()
        np.testing.assert_array_less(error, np.where(far, 1e-4 + 8 * own_error, 1e-4))

        p = logits.double().softmax(1).numpy()
        forms = np.array(plan.verbs.ids).T
        right, wrong = p[:, forms[int(item.plural)]], p[:, forms[int(not item.plural)]]
        np.testing.assert_allclose(table["prob"], wrong.sum(1) / (right + wrong).sum(1), atol=2e-5)
        clean_row = table.query("intervention == 'identity' and not swapped").index[0]
        np.testing.assert_allclose(table["mass"], p[clean_row, np.unique(forms)].sum(), rtol=1e-3)
        assert list(table["pmv"]) == list(wrong.sum(1) > right.sum(1))
        assert list(table["evv"]) == list((wrong > right).mean(1) > 0.5)
        assert list(table["sd"]) == list(
            p[:, item.verb_ids[not item.plural]] > p[:, item.verb_ids[item.plural]]
        )


def test_the_swaps_use_the_twin_sentences_own_vectors(bert, tmp_path):
    """From the text alone, with none of the library's bookkeeping."""
    (tmp_path / "s.csv").write_text(
        "construction,template,subject_singular,subject_plural,distractor_singular,distractor_plural,verb_singular,verb_plural\n"
        "x,The {subject} that {subject: admires|admire} the {distractor} {verb} late.,"
        "pilot,pilots,child,children,is,are\n"
    )
    (tmp_path / "v.csv").write_text("singular,plural\nis,are\n")
    design = cp.Design(stimuli=tmp_path / "s.csv", verbs=tmp_path / "v.csv", radii=1, draws=1)
    table = (
        cp.sample(tmp_path / "run", design, model=bert, probes=1)
        .samples()
        .query("dataset == 'x-singular' and not control")
    )
    prob = table.set_index(["intervention", "swapped"])["prob"].to_dict()
    theirs, encode = unmodified(bert.name), bert.tokenizer.encode

    def vector(text, word):
        with torch.no_grad():
            states = theirs(
                input_ids=torch.tensor([encode(text)]), output_hidden_states=True
            ).hidden_states
        return states[7][:, encode(text).index(encode(word)[1])]

    def error(word, replacement):
        logits = hooked_logits(
            theirs,
            ids,
            7,
            ids.index(encode("[MASK]")[1]),
            {ids.index(encode(word)[1]): replacement},
        )
        return logits[0, encode("are is")[1:3]].softmax(0)[0].item()

    ids = encode(text := "The pilot that admires the children [MASK] late.")
    s, d, twin = (
        vector(text, "pilot"),
        vector(text, "children"),
        vector(text.replace("children", "child"), "child"),
    )
    B = torch.tensor(cp.load_probe(SHIPPED).B)
    inside = torch.linalg.pinv(B) @ B
    expected = {
        ("identity", False): error("children", d),
        ("identity", True): error("children", twin + (d - twin) @ inside),
        ("swap-subspace", True): error("children", twin),
        ("swap-random", True): error("children", twin),
        ("match-subject", False): error("children", d + (s - d) @ inside),
        ("swap-subject", False): error(
            "pilot", vector("The pilots that admire the children [MASK] late.", "pilots")
        ),
    }
    assert {key: prob[key] for key in expected} == pytest.approx(expected, rel=1e-3)
    ids = encode(text.replace("children", "child"))
    np.testing.assert_allclose(table["prob_twin"], error("child", twin), rtol=1e-3)
    assert prob["identity", False] > 1.1 * error("child", twin)


@pytest.mark.slow
def test_on_bert_a_subspace_with_the_number_direction_has_a_large_gamma(bert, tmp_path):
    design = cp.Design(items=4, radii=1, draws=1)
    run = cp.sample(tmp_path, design, model=bert, probe=with_number_direction(bert, 10))
    e = scopes(item_means(run), "prob")["all"]
    assert contrasts.gamma(e).value > 0.5
    assert (
        run.manifest["decoder_accuracy"]["hidden"]
        > 0.9
        > run.manifest["decoder_accuracy"]["shuffled"] + 0.2
    )
    assert (
        e.values("n_hidden", "identity").mean()
        > 0.9
        > 0.1
        > e.values("n_subject", "identity").mean()
    )


@pytest.fixture(scope="module")
def samples(model, tmp_path_factory):
    return cp.sample(
        tmp_path_factory.mktemp("run"), SMALL, model=model, probe=tiny.random_probe()
    ).samples()


@pytest.mark.slow
def test_a_draw_does_not_depend_on_the_rest_of_the_run(tiny_folder, samples, tmp_path):
    other = cp.load_model(tiny_folder, device="cpu")
    other.engine.batch_tokens = 200
    larger = cp.sample(
        tmp_path, cp.Design(items=3, radii=3, draws=3), model=other, probe=tiny.random_probe()
    )
    samples = samples[~samples["intervention"].isin([*BORROWING_RIVALS, MATCH_PCA])]
    both = samples.merge(larger.samples(), on=KEYS)
    assert len(both) == len(samples) and not samples.duplicated(KEYS).any()
    for column in ("prob", "delta", "dist_dp_s"):
        np.testing.assert_allclose(both[f"{column}_x"], both[f"{column}_y"], rtol=1e-6, atol=1e-5)


def test_a_decoder_never_saw_the_lemmas_it_decodes(model):
    plan, _ = planned(model, tiny.random_probe(), cp.Design(items=4))
    nouns = torch.randn(
        len(plan.items),
        4,
        tiny.WIDTH,
        dtype=torch.float64,
        generator=torch.Generator().manual_seed(0),
    )
    changed = nouns.clone()
    changed[0] += 5
    first, second = (
        Decoders(fit_decoders(plan.items, x, plan.folds, [*plan.spaces.values()], 0)[0], plan.folds)
        for x in (nouns, changed)
    )
    assert torch.equal(first(plan.items[:1], nouns[:1]), second(plan.items[:1], nouns[:1]))
    assert not np.array_equal(first.weights, second.weights)


def test_a_custom_intervention_gets_controls_and_swaps(model, samples, tmp_path):
    def onto_subject(p):
        return p.s

    table = cp.sample(
        tmp_path, SMALL, model=model, probe=tiny.random_probe(), interventions=[onto_subject]
    ).samples()
    own, builtin = (
        table[table["intervention"] == name] for name in ("onto-subject", "match-subject")
    )
    assert len(own) == len(builtin) and own["control"].mean() == own["swapped"].mean() == 0.5
    np.testing.assert_allclose(
        own.query("not control")["prob"], builtin.query("not control")["prob"], atol=1e-5
    )
    with pytest.raises(cp.InputError, match="returned shape"):
        cp.sample(
            tmp_path / "b",
            SMALL,
            model=model,
            probe=tiny.random_probe(),
            interventions=[lambda p: p.r],
        )


def test_a_run_is_not_resumed_by_an_arm_whose_values_have_changed(model, tmp_path):
    def sample(share):
        arms = [
            cp.Intervention("part-way", lambda p: p.d + share * (p.s - p.d)),
            cp.Intervention("noisy", lambda p: p.d + torch.randn(p.S.shape)),
        ]
        return cp.sample(
            tmp_path, SMALL, model=model, probe=tiny.random_probe(), interventions=arms
        ).samples()

    pd.testing.assert_frame_equal(sample(0.5), sample(0.5))
    with pytest.raises(cp.InputError, match="part-way made other moves"):
        sample(0.51)


@pytest.mark.parametrize("name", ["match-subject", "match_subject", "Match subject"])
def test_an_arm_that_the_analysis_would_average_with_ours_is_refused(name, model, tmp_path):
    own = [cp.Intervention(name, lambda p: p.v)]
    with pytest.raises(cp.InputError, match="Two interventions are named match-subject"):
        cp.sample(tmp_path, SMALL, model=model, probe=tiny.random_probe(), interventions=own)


@pytest.mark.slow
def test_radii_of_a_plain_subspace_are_scaled_by_the_median_distance(model, tmp_path):
    tables = [
        cp.sample(
            tmp_path / str(size),
            SMALL,
            model=model,
            probe=cp.Probe(size * tiny.random_probe().B, 1),
        ).samples()
        for size in (1, 64)
    ]
    np.testing.assert_allclose(tables[0]["prob"], tables[1]["prob"], atol=1e-5)
    median = tables[0].query("intervention == 'identity'")["dist_d_s"].median()
    np.testing.assert_allclose(tables[0].query("radius == 9")["delta"] ** 2, 9 * median, rtol=1e-4)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_float16_stays_close_and_is_recorded(tiny_folder, samples, tmp_path, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    run = cp.sample(
        tmp_path,
        SMALL,
        model=tiny_folder,
        probe=tiny.random_probe(),
        device=device,
        precision="float16",
    )
    assert run.manifest["model"]["precision"] == "float16"
    assert 0 < (run.samples()["prob"] - samples["prob"]).abs().max() < 0.005
    pd.testing.assert_series_equal(run.samples()["delta"], samples["delta"], atol=1e-2)


def test_the_table_has_the_declared_columns(samples):
    assert list(samples) == list(TYPES)
    assert (samples.groupby("item")[["template", "probe", "mass", "prob_twin"]].nunique() == 1).all(
        axis=None
    )


def matrices(count, layer=1):
    rng = np.random.default_rng(1)
    return [cp.Probe(rng.normal(size=(6 + n, tiny.WIDTH)) * (n + 1), layer) for n in range(count)]


@pytest.mark.slow
def test_an_items_rows_are_those_of_a_run_with_its_probe_alone(model, tmp_path):
    """With ranks and sizes that differ, so that a shared scale or decoder would show."""
    probes, design = matrices(2), cp.Design(items=2, radii=1, draws=1)
    run = cp.sample(tmp_path / "both", design, model=model, probe=probes)
    assert [record["label"] for record in run.manifest["probes"]] == [p.label for p in probes]
    assert run.manifest["probes"][0] == run.manifest["probe"] | {"label": probes[0].label}
    assert not run.manifest["placebo"]
    for probe in probes:
        turns = run.samples().query("probe == @probe.label")
        alone = cp.sample(tmp_path / probe.label, design, model=model, probe=probe).samples()
        assert 2 * len(turns) == len(alone)
        pd.testing.assert_frame_equal(turns, alone.loc[turns.index], atol=1e-6)
    with pytest.raises(cp.InputError, match=r"other settings \(probes\)"):
        cp.sample(run, design, model=model, probe=probes[:1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"probe": matrices(1) * 2}, "given twice"),
        ({"probe": [*matrices(1), *matrices(2, layer=2)[1:]]}, r"for layers \[1, 2\]"),
        ({"probe": [*matrices(1), tiny.random_probe()]}, "tree distances"),
        ({"probe": [*matrices(1), cp.Probe(np.eye(4, 64), 1, training={"control": 1})]}, "placebo"),
        ({"probe": matrices(2), "probes": 3}, "not both"),
        ({"probes": 0}, "between 1 and"),
    ],
)
def test_probes_that_cannot_share_a_run_are_refused(options, message, model, tmp_path):
    with pytest.raises(cp.InputError, match=message):
        cp.sample(tmp_path, SMALL, model=model, **options)


@pytest.mark.slow
def test_templates_of_low_mass_are_named_before_sampling(bert, tmp_path, capsys):
    ending = "pilot,pilots,guard,guards,is,are"
    (tmp_path / "s.csv").write_text(
        "construction,frame,template,subject_singular,subject_plural,distractor_singular,distractor_plural,verb_singular,verb_plural\n"
        f"x,,The {{subject}} near the {{distractor}} {{verb}} tall.,{ending}\n"
        f'x,present,"Nowadays, the {{subject}} near the {{distractor}} {{verb}} tall.",{ending}\n'
    )
    design = cp.Design(stimuli=tmp_path / "s.csv", radii=1, draws=1)
    said_before, unpatched = [], RunWriter.fill

    def fill(*arguments):
        said_before.append(capsys.readouterr().err)
        unpatched(*arguments)

    with mock.patch.object(RunWriter, "fill", fill):
        table = cp.sample(tmp_path / "run", design, model=bert).samples()
    mass, (printed,) = table.groupby("template")["mass"].median(), said_before
    low = "The {subject} … {distractor} {verb} tall."
    assert mass[low] < 0.3 < mass["present"] and table["probe"].nunique() >= 2
    assert "1 of 2 templates" in printed and "present" not in printed
    assert f"{mass[low]:.2f}  {low}" in printed


@pytest.fixture
def small_run(model, tmp_path):
    design = cp.Design(items=1, radii=1, draws=1)
    return lambda: cp.sample(tmp_path, design, model=model, probe=tiny.random_probe())


def test_a_shard_with_bad_bytes_inside_is_named_and_sampled_again(small_run):
    run = small_run()
    whole, shard = run.samples(), run.path / "samples" / "part-00000.parquet"
    column = pq.read_metadata(shard).row_group(0).column(list(TYPES).index("prob"))
    content, at = bytearray(shard.read_bytes()), column.data_page_offset + 500
    content[at : at + 8] = bytes(8)
    shard.write_bytes(content)
    for read in (run.samples, lambda: item_means(run)):
        with pytest.raises(cp.InputError, match=r"part-00000\.parquet is (a )?damaged"):
            read()
    pd.testing.assert_frame_equal(small_run().samples(), whole, check_exact=True)


def test_a_manifest_that_lacks_a_key_gets_one_message(small_run):
    run = small_run()
    whole = run.manifest
    damaged = {key: {k: v for k, v in whole.items() if k != key} for key in ("rows", "probes")}
    damaged["model.name"] = whole | {"model": {}}
    (run.path / "manifest.json").write_text(json.dumps(whole | {"warnings": "none"}))
    with pytest.raises(cp.InputError, match="has a wrong value for the key warnings"):
        item_means(run)
    for key, manifest in damaged.items():
        (run.path / "manifest.json").write_text(json.dumps(manifest))
        for use in (small_run, lambda: item_means(run)):
            with pytest.raises(
                cp.InputError, match=f"manifest.json is damaged: it lacks the key {key}"
            ):
                use()
