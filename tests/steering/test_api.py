"""`steer` on small random models, against plain hooks on the unmodified model."""

import json

import bytewise
import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from named_hooks import Hooks
from plain_hooks import PlainHooks
from scipy.special import rel_entr

import causalprobe as cp
from causalprobe.steering.arms import flips, isotropic
from causalprobe.subspaces.files import save_tensors

NOUNS = bytewise.NOUNS
VECTOR = np.random.default_rng(0).normal(size=bytewise.WIDTH)
ITEMS = pd.DataFrame(
    {"prompt": [f"The {noun} here" for noun in NOUNS], "answer": " is", "wrong": " are"}
)
PAIRS = pd.DataFrame(
    {"positive": [f"near {x}" for x in NOUNS], "negative": [f"near {x}s" for x in NOUNS]}
)
SMALL = {"sites": "L0.resid", "doses": 1, "random": 19}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    kinds = ("causal", "grouped", "masked")
    return {kind: bytewise.save_model(tmp_path_factory.mktemp(kind), kind) for kind in kinds}


@pytest.fixture(scope="module")
def gpt2(folders):
    return cp.load_model(folders["causal"], device="cpu")


@pytest.fixture
def no_figure(monkeypatch):
    """Drawing takes longer than all the rest."""
    monkeypatch.setattr("causalprobe.reporting.stored.ResultFiles._write_report", lambda *_: None)


def divergence(clean, steered, answers):
    p, q = (np.delete(x.double().softmax(0).numpy(), answers) for x in (clean, steered))
    return rel_entr(p / p.sum(), q / q.sum()).sum()


def by_hooks(hooks, ids, answers, wrong, site, at, added):
    """The effect and the damage."""
    puts = [(site, at, hooks.activations(ids, [site])[site][at] + torch.tensor(added).float())]
    effect = hooks.difference(ids, answers, wrong, puts) - hooks.difference(ids, answers, wrong)
    firsts = [hooks.tokens(text)[0] for text in (*answers, *wrong)]
    return effect, divergence(hooks.run(ids)[0][-1], hooks.run(ids, puts)[0][-1], firsts)


def measured(result, **where):
    samples = cp.Run(result.report.parent).samples()
    samples = samples[(samples[list(where)] == pd.Series(where)).all(axis=1)]
    return samples.sort_values("item")[["effect", "damage"]].to_numpy()


@pytest.mark.parametrize(
    ("kind", "site", "region", "answers", "wrong"),
    [
        ("causal", "L0.resid", "answer", [" is"], [" are"]),
        ("causal", "embed", "all", [" is here", " it"], [" are near the"]),
        ("grouped", "L1.mlp", "slot1,answer", [" is here"], []),
    ],
)
def test_effects_and_damage_are_those_of_plain_hooks(
    folders, no_figure, tmp_path, kind, site, region, answers, wrong
):
    items = [{"prompt": x, "answers": answers, "wrong_answers": wrong} for x in ITEMS["prompt"]]
    options = {"sites": ["L1.attn", site], "doses": "2,0,-0.5", "regions": region, "random": 19}
    result = cp.steer(items, tmp_path, vector=VECTOR, model=folders[kind], **options)
    hooks, rows = Hooks(folders[kind]), result.steering.set_index(["site", "dose"])
    at = {"answer": [3], "all": [0, 1, 2, 3], "slot1,answer": [2, 3]}[region]
    prompts = [hooks.ids(prompt) for prompt in sorted(ITEMS["prompt"])]
    for direction, dose, vector in ((7, 2, isotropic(VECTOR, 19, 0)[6]), (0, -0.5, VECTOR)):
        expected = np.array(
            [by_hooks(hooks, x, answers, wrong, site, at, dose * vector) for x in prompts]
        )
        assert np.abs(expected).mean(0).min() > 0.001
        assert measured(result, site=site, dose=dose, direction=direction) == pytest.approx(
            expected, abs=1e-4
        )
    assert list(rows.loc[(site, -0.5), ["effect", "damage"]]) == pytest.approx(
        expected.mean(0), abs=1e-4
    )
    assert not rows.loc[(site, 0), ["effect", "ci_low", "random_high", "damage", "reversed"]].any()
    assert rows.loc[(site, 0), "verdict"] == "inconclusive" and "weak rival" in str(result)


@pytest.mark.parametrize("chat", [False, True])
def test_a_contrast_is_a_mean_difference_and_its_references_are_not_rescaled(
    folders, gpt2, no_figure, tmp_path, chat
):
    hooks, site = Hooks(folders["causal"]), "L0.resid"
    result = cp.steer(ITEMS, tmp_path, contrast=PAIRS, model=gpt2, chat=chat, **SMALL)

    def ids(text):
        return hooks.ids(f"[{text}]\n" if chat else text)

    sides = [
        [hooks.activations(ids(x), [site])[site][-1] for x in pair]
        for pair in sorted(PAIRS.values.tolist())
    ]
    differences = np.array([(positive - negative).numpy() for positive, negative in sides])
    vector = differences.mean(0)
    assert result.vectors[site].to_numpy() == pytest.approx(vector, abs=1e-5)
    others = {3: flips(12, 19, 0)[2] @ differences / 12, 20: isotropic(vector, 19, 0)[0]}
    for direction, added in ({0: vector} | others).items():
        expected = [
            by_hooks(hooks, ids(x), [" is"], [" are"], site, -1, added)
            for x in sorted(ITEMS["prompt"])
        ]
        assert measured(result, direction=direction) == pytest.approx(np.array(expected), abs=1e-4)
    assert "overlap" not in str(result)


@torch.no_grad()
def test_a_masked_model_is_steered_and_read_at_its_mask(folders, no_figure, tmp_path):
    model = cp.load_model(folders["masked"], device="cpu")
    hooks, encode = PlainHooks(model.network), model.tokenizer.encode
    items, pairs = ITEMS.assign(prompt=ITEMS["prompt"] + "<mask> it"), PAIRS + "<mask> here"
    result = cp.steer(items[:1], tmp_path, contrast=pairs, model=model, **SMALL)
    sides = [[hooks.activations(encode(x), "resid", 0)[-3] for x in pairs[side]] for side in pairs]
    vector = (torch.stack(sides[0]) - torch.stack(sides[1])).mean(0)
    ids, answers = encode(items["prompt"][0]), encode(" is are", add_special_tokens=False)
    at_mask = (torch.tensor(ids) == model.tokenizer.mask_token_id)[:, None]
    changes = [("resid", 0, lambda x: x + at_mask * vector)]
    clean, steered = (hooks(ids, own).logits[0, -3] for own in ([], changes))
    expected = -float((steered - clean)[answers].diff()), divergence(clean, steered, answers)
    assert measured(result, direction=0)[0] == pytest.approx(expected, abs=1e-4)


def test_isotropic_directions_have_the_vectors_norm_and_prefer_no_side():
    draws = isotropic(VECTOR, 4000, 0)
    assert np.linalg.norm(draws, axis=1) == pytest.approx(np.linalg.norm(VECTOR))
    moments = draws.T @ draws / len(draws) / np.mean(VECTOR**2)
    assert moments == pytest.approx(np.eye(len(VECTOR)), abs=0.1)


@pytest.mark.parametrize(("pairs", "count"), [(6, 63), (7, 99), (200, 99)])
def test_flips_are_distinct_and_even_and_none_is_the_contrast_itself(pairs, count):
    signs = flips(pairs, 99, 0)
    assert signs.shape == (count, pairs) and len(np.unique(signs, axis=0)) == count
    assert set(signs.flat) == {-1, 1} and signs.sum(1).max() < pairs
    assert np.abs(signs.mean(0)).max() < 0.45


def test_the_command_finds_the_answers_own_direction_and_resumes_and_renders(
    folders, gpt2, invoke, tmp_path
):
    right, wrong = gpt2.network.lm_head.weight[gpt2.tokenizer.encode(" is are")].detach()
    torch.save(
        20 * (right - wrong) * gpt2.network.transformer.ln_f.weight.detach(), tmp_path / "v.pt"
    )
    ITEMS.to_csv(tmp_path / "items.csv", index=False)
    out = tmp_path / "out"
    command = ["steer", tmp_path / "items.csv", "--vector", tmp_path / "v.pt", "--out", out]
    command += ["--model", folders["causal"], "--sites", "L1.resid", "--doses=-1,1"]
    assert "In 2 of 2 tests, the vector stands out among 99" in invoke(*command)
    table = (out / "steering.csv").read_text()
    assert table.startswith(
        "dataset,site,dose,effect,ci_low,ci_high,random_low,random_high,p_random,reversed,damage,"
        "random_damage,verdict,reason"
    )
    assert list(pd.read_csv(out / "steering.csv")["verdict"]) == ["lower", "higher"]
    next((out / "samples").iterdir()).unlink()
    invoke(*command)
    assert (out / "steering.csv").read_text() == table
    assert "other settings" in invoke(*command, "--doses", 3, fails=True)
    page = cp.report(out, tmp_path / "again", format="markdown")
    assert (
        "In 2 of 2 tests" in page.read_text()
        and page.with_name("doses.png").stat().st_size > 10_000
    )


def test_every_kind_of_file_gives_the_same_vector(gpt2, no_figure, tmp_path):
    tensor = torch.tensor(VECTOR)
    np.save(tmp_path / "a.npy", VECTOR[None])
    safetensors.torch.save_file({"v": tensor}, tmp_path / "b.safetensors")
    own = {"fingerprint": gpt2.fingerprint, "run": "r"}
    oblique = {"read": torch.ones(1, len(VECTOR)), "write": tensor[:, None]}
    save_tensors(tmp_path / "c.safetensors", oblique, own)
    for number, vector in enumerate([tensor.clone().requires_grad_(), *sorted(tmp_path.iterdir())]):
        result = cp.steer(ITEMS[:2], tmp_path / str(number), vector=vector, model=gpt2, **SMALL)
        assert list(result.vectors["L0.resid"]) == list(VECTOR)
    assert "not held out" in result.notes[0]
    save_tensors(tmp_path / "d.safetensors", oblique, {"fingerprint": json.dumps("0" * 16)})
    with pytest.raises(cp.InputError, match="another model"):
        cp.steer(ITEMS, tmp_path / "d", vector=tmp_path / "d.safetensors", model=gpt2, **SMALL)


def test_overlapping_pairs_and_items_without_the_region_are_named(gpt2, no_figure, tmp_path):
    pairs = PAIRS.copy()
    pairs.loc[:1, "positive"] = "The pilot here is", "The king"
    result = cp.steer(ITEMS, tmp_path / "a", contrast=pairs, model=gpt2, **SMALL)
    assert result.notes[0].startswith("2 of 12 items overlap")
    texts = [
        "The {who: king} {answer: is|are}",
        "The {who: boy} {answer: is|are}",
        "The girl {answer: is|are}",
    ]
    items = pd.DataFrame({"text": texts})
    result = cp.steer(items, tmp_path / "b", vector=VECTOR, regions="who", model=gpt2, **SMALL)
    assert result.notes[0].startswith("Left out 1 of 3 items") and result.steering["items"][0] == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vector": VECTOR[:5]}, r"shape \(5,\), but L0.resid has width 16"),
        ({"vector": np.stack([VECTOR] * 2)}, r"shape \(2, 16\)"),
        ({"vector": 0 * VECTOR}, "all zeros"),
        ({"vector": np.append(VECTOR[1:], np.nan)}, "not finite"),
        ({"vector": None}, "either a --vector or a --contrast"),
        ({"contrast": PAIRS}, "either a --vector or a --contrast"),
        ({"random": 18}, "reach 0.05, the --random draws must be between 19"),
        ({"doses": "1,x"}, "doses are numbers"),
        ({"doses": [0]}, "not all 0"),
        ({"doses": [1, np.inf]}, "doses are numbers"),
        ({"sites": ()}, "Give --sites"),
        ({"sites": "L2.resid"}, "has no L2.resid"),
        (
            {"vector": None, "contrast": pd.concat([PAIRS[:5]] * 4)},
            r"too few different pairs \(5\)",
        ),
        ({"vector": None, "contrast": PAIRS.assign(negative="near boy")}, "identical"),
        ({"vector": None, "contrast": PAIRS[["positive"]]}, "negative"),
        ({"vector": None, "contrast": PAIRS + " it", "sites": "embed"}, "vector of zeros"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(gpt2, tmp_path, change, message):
    with pytest.raises(cp.InputError, match=message):
        cp.steer(ITEMS, tmp_path / "out", model=gpt2, **SMALL | {"vector": VECTOR} | change)
    assert not (tmp_path / "out").exists()


def test_a_report_gives_no_size_where_every_dose_overflows(gpt2, tmp_path):
    result = cp.steer(ITEMS, tmp_path, model=gpt2, vector=VECTOR, **SMALL | {"doses": 1e30})
    assert str(result).startswith("No effect was measured") and "nan" not in str(result).split()


@pytest.mark.slow
def test_a_cluster_gives_the_same_effects(gpt2, client, no_figure, tmp_path):
    options = SMALL | {"model": gpt2, "contrast": PAIRS}
    here = cp.steer(ITEMS, tmp_path / "here", **options)
    there = cp.steer(ITEMS, tmp_path / "there", scheduler=client, **options)
    assert cp.Run(tmp_path / "there").manifest["model"]["device"].startswith("cluster")
    pd.testing.assert_frame_equal(here.steering, there.steering, atol=1e-5)
