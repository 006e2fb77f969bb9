"""The field's files, answers and sites, against plain hooks."""

import json

import bytewise
import pandas as pd
import pytest
from named_hooks import Hooks
from patched import effects, samples

import causalprobe as cp
from causalprobe.engine.passes import Gradients
from causalprobe.engine.sites import Site
from causalprobe.prompts.items import ItemSource
from causalprobe.prompts.scoring import Scoring

# The last donor is longer. To this tokenizer, any word but a few nouns is several tokens.
ROWS = [
    ("The pilot near the king", "The pilots near the king", [" is"], [" are"]),
    ("The girls near the boy", "The girl near the boy", [" are here", " go"], [" is", " goes"]),
    ("The judge near the nurse", "The judges near the nurse", [" sits, it"], []),
    ("The guard near the boys", "The old guards near the boys", [" is it"], [" is he"]),
]


def table(rows=ROWS):
    return [dict(zip(("clean", "corrupted", "answer", "wrong"), row, strict=True)) for row in rows]


@pytest.fixture(scope="module", params=["causal", "grouped"])
def both(request, tmp_path_factory):
    folder = bytewise.save_model(tmp_path_factory.mktemp(request.param), request.param)
    return cp.load_model(folder, device="cpu"), Hooks(folder)


def noun(hooks, prompt):
    return len(hooks.ids(prompt.partition(" near")[0])) - 1


def expected(hooks, row, sites, where=noun, direction="noising"):
    clean, corrupted, answers, wrong = row
    into, source = (clean, corrupted) if direction == "noising" else (corrupted, clean)
    values = hooks.activations(hooks.ids(source), sites)
    puts = [(site, where(hooks, into), values[site][where(hooks, source)]) for site in sites]
    after, before = (hooks.difference(hooks.ids(into), answers, wrong, x) for x in (puts, ()))
    return before - after if direction == "noising" else after - before


def one_each(rows, out, model, **options):
    """Each row is a dataset, so that its own effects are in the table."""
    items = [row | {"dataset": f"row{number}"} for number, row in enumerate(table(rows))]
    found = effects(items, out, model, **options).query("dataset != 'all'")
    assert found["effect"].abs().max() > 0.01
    return [(rows[int(x.dataset[3:])], x) for x in found.itertuples()]


def test_long_answers_lists_and_no_wrong_answer_in_both_directions(both, tmp_path):
    model, hooks = both
    sites = ["embed", "L0.resid", "L0.attn", "L0.mlp", "L0H1", "L0N3", "L1H0.v"]
    found = one_each(ROWS, tmp_path, model, sites=sites, regions="diff1", direction="both")
    assert len(found) == 4 * 7 * 3
    for row, x in found:
        noised, denoised = (
            expected(hooks, row, [x.site], direction=d) for d in ("noising", "denoising")
        )
        right = {"noising": noised, "denoising": denoised, "difference": denoised - noised}
        assert x.effect == pytest.approx(right[x.direction], abs=1e-4), x
        clean, corrupted = (hooks.difference(hooks.ids(prompt), *row[2:]) for prompt in row[:2])
        assert x.total == pytest.approx(clean - corrupted, abs=1e-4)


def last(hooks, prompt):
    return len(hooks.ids(prompt)) - 1


@pytest.mark.parametrize(("region", "where"), [("diff1", noun), ("answer", last)])
def test_each_heads_query_key_and_value(both, region, where, tmp_path):
    model, hooks = both
    sites = [f"{head}.{part}" for head in hooks.heads[-2:] + hooks.heads[:1] for part in "qkv"]
    for row, x in one_each(ROWS[:2], tmp_path, model, sites=sites, regions=region):
        assert x.effect == pytest.approx(expected(hooks, row, [x.site], where), abs=1e-4), x


def test_a_rotated_key_is_not_taken_from_another_position(both, tmp_path):
    model, hooks = both
    rows = samples(table(), tmp_path, model, sites="L0H0.k")
    assert rows["item"].nunique() == (4 if hooks.is_gpt2 else 3)


@pytest.mark.parametrize("window", [2, 3])
def test_a_window_patches_the_neighbouring_layers_too(both, window, tmp_path):
    model, hooks = both
    for row, x in one_each(ROWS, tmp_path, model, component="mlp", window=window, regions="diff1"):
        near = range(max(0, x.layer - 2), min(model.layers, x.layer - 2 + window))
        assert x.effect == pytest.approx(
            expected(hooks, row, [f"L{b}.mlp" for b in near]), abs=1e-4
        )


def along_path(hooks, row, sender, receivers, where):
    """As Wang et al. do it: every head but the sender is frozen at every position."""
    ids, donor = map(hooks.ids, row[:2])
    every, clean = slice(len(ids)), hooks.activations(ids, hooks.heads)
    frozen = [
        (head, every, clean[head]) for head in hooks.heads if not sender.startswith(f"{head}.")
    ]
    sent = hooks.activations(donor, [sender])[sender][where(hooks, row[1])]
    puts = [*frozen, (sender, where(hooks, row[0]), sent)]
    if receivers != ["output"]:
        inputs = hooks.activations(ids, receivers, puts)
        puts = [(site, every, inputs[site]) for site in receivers]
    return hooks.difference(ids, *row[2:]) - hooks.difference(ids, *row[2:], puts)


@pytest.mark.parametrize(
    ("to", "region", "where"),
    [
        (["output"], "answer", last),
        (["L1H0.q", "L1H1.q"], "answer", last),
        (["L1H0.k", "L1H1.v"], "diff1", noun),
    ],
)
def test_paths(both, to, region, where, tmp_path):
    model, hooks = both
    to = to if hooks.is_gpt2 or to == ["output"] else [to[0], to[1].replace("L1", "L2")]
    rows = [ROWS[0], (*ROWS[1][:2], [" are", " it"], [" is"])]
    sites = ["L0H0", "L0H1", "L0.mlp", "L0H1.v"]
    for row, x in one_each(rows, tmp_path, model, sites=sites, regions=region, to=to):
        assert x.effect == pytest.approx(along_path(hooks, row, x.site, to, where), abs=1e-4), x


def test_only_the_predictions_own_position_has_a_direct_effect(both, tmp_path):
    rows = samples(table(), tmp_path, both[0], component="heads", to="output", regions="diff1")
    assert rows["patched"].equals(rows["base"])


@pytest.mark.parametrize("is_plain", [True, False])
def test_chat_puts_the_prompt_in_the_models_template(both, is_plain, tmp_path):
    model, hooks = both
    items = table([(" The pilot near", " The pilots near", "is", "are it")])
    items = items if is_plain else [{"text": " The {diff1: pilot|pilots} near {answer: is|are it}"}]
    found = effects(items, tmp_path, model, chat=True, sites="L0.resid", regions="diff1")
    row = "[The pilot near]\n", "[The pilots near]\n", ["is"], ["are it"]
    assert found["effect"].item() == pytest.approx(expected(hooks, row, ["L0.resid"]), abs=1e-4)


def test_denoising_shows_the_item_as_written_and_a_lone_answer_cannot_flip(both, tmp_path):
    options = {"model": both[0], "sites": "embed", "direction": "denoising", "format": "markdown"}
    result = cp.patch(table(ROWS[2:3]), tmp_path, **options)
    example = cp.Run(tmp_path).manifest["example"]
    assert (example["clean"], example["wrong"]) == ("'<s>The judge near the nurse'", "none")
    assert result.effects["flipped"].isna().all()


def test_the_notation_takes_long_answers_too(both, tmp_path):
    model, hooks = both
    text = "The {diff1: pilot|pilots} near {answer: is here|zebras} now."
    found = effects([{"text": text}], tmp_path, model, sites="L0.resid", regions="diff1")
    row = "The pilot near", "The pilots near", [" is here"], [" zebras"]
    assert found["effect"].item() == pytest.approx(expected(hooks, row, ["L0.resid"]), abs=1e-4)


def test_each_position_is_a_region_where_the_prompts_line_up(both, tmp_path):
    model, hooks = both
    result = cp.patch(
        table(), tmp_path, model=model, sites="L0.resid", regions="tokens", format="markdown"
    )
    assert result.effects["region"].tolist() == [f"token{at}" for at in range(6)]
    mean = sum(expected(hooks, row, ["L0.resid"]) for row in ROWS[:3]) / 3
    assert result.effects["effect"][2] == pytest.approx(mean, abs=1e-4)
    assert "Left out 1 of 4 items, because the sentence has unequal lengths." in str(result)


def test_the_neuron_screen_follows_all_of_an_answers_tokens(both):
    model, hooks = both
    base = ItemSource(table(ROWS[1:2])).choose(model).chosen[0].base
    (slope,) = Scoring(model, [base]).slopes([Gradients(Site("neuron", 0), [0], [2])])
    ids = hooks.ids(ROWS[1][0])
    own = hooks.activations(ids, ["L0N3"])["L0N3"][2]
    up, down = (hooks.difference(ids, *ROWS[1][2:], [("L0N3", 2, own + h)]) for h in (0.01, -0.01))
    assert slope[0, 3].item() == pytest.approx((up - down) / 0.02, rel=0.02, abs=1e-3)


@pytest.mark.parametrize("both", ["causal"], indirect=True)
def test_neurons_are_screened_though_some_items_lack_the_region(both, tmp_path):
    texts = [f"The {{noun: {x}|{x}s}} here {{answer: is|are}} {{end: it}}" for x in bytewise.NOUNS]
    others = [{"dataset": "b", "text": text.replace("noun", "other")} for text in texts]
    rows = [*({"dataset": "a", "text": text} for text in texts), *others]
    options = {"component": "neurons", "neurons": 2, "batch_tokens": 16}
    found = effects(rows, tmp_path / "some", both[0], regions="noun", **options)
    assert list(found["dataset"]) == ["all", "all", "a", "a"] and found["effect"].all()
    with pytest.raises(cp.InputError, match="these regions before its answer"):
        effects(rows, tmp_path / "none", both[0], regions="end", **options)


def write_layout(layout, path, hooks):
    rows = [(f"The {x} near", f"The {x}s near") for x in bytewise.NOUNS[:3]]
    (right,), (wrong,) = map(hooks.tokens, (" is", " are"))
    if layout == "eap-ig.csv":
        frame = pd.DataFrame(rows, columns=["clean", "corrupted"])
        frame.assign(corrupted_hard="x", correct_idx=right, incorrect_idx=wrong).to_csv(path)
    elif layout == "auto-circuit.json":
        prompts = [
            {"clean": a, "corrupt": b, "answers": [" is"], "wrong_answers": [" are"]}
            for a, b in rows
        ]
        path.write_text(
            json.dumps({"seq_labels": ["a"], "word_idxs": {"end": 2}, "prompts": prompts}, indent=2)
        )
    elif layout == "feature-circuits.json":
        frame = pd.DataFrame(rows, columns=["clean_prefix", "patch_prefix"])
        frame.assign(clean_answer=" is", patch_answer=" are", case="x").to_json(
            path, orient="records", lines=True
        )
    else:
        frame = pd.DataFrame(table([(a, b, ["is"], [" are", " are it"]) for a, b in rows]))
        frame.to_parquet(path) if layout.endswith("parquet") else frame.to_csv(path)
    return [(a, b, [" is"], [" are"]) for a, b in rows]


@pytest.mark.parametrize("both", ["causal"], indirect=True)
@pytest.mark.parametrize(
    "layout",
    ["eap-ig.csv", "auto-circuit.json", "feature-circuits.json", "lists.parquet", "lists.csv"],
)
def test_each_layout_needs_no_flag_but_the_model(both, layout, invoke, tmp_path, monkeypatch):
    model, hooks = both
    rows = write_layout(layout, tmp_path / layout, hooks)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("causalprobe.patching.report.pictures", lambda _: ())
    said = invoke("patch", layout, "--model", model.name)
    assert "diff1 ' " in said and "' are'" in said
    assert ("a space was added" in said) == layout.startswith("lists")
    found = pd.read_csv("runs/patch/effects.csv").query("site == 'L0.resid' and region == 'diff1'")
    mean = sum(expected(hooks, row, ["L0.resid"]) for row in rows) / 3
    assert found["effect"].item() == pytest.approx(mean, abs=1e-4)


def test_a_masked_model_predicts_at_its_mask(model, tmp_path):
    plain = table([("The pilot here [MASK] tall.", "The pilots here [MASK] tall.", "is", "are")])
    written = [{"text": "The {diff1: pilot|pilots} here {answer: is|are} tall."}]
    one, other = (samples(x, tmp_path / str(n), model) for n, x in enumerate((plain, written)))
    pd.testing.assert_frame_equal(one, other)
    assert effects(plain, tmp_path / "direct", model, sites="L3.mlp", to="output")["effect"].any()


GOOD = {"clean": "The pilot", "corrupted": "The pilots", "answer": " is", "wrong": " are"}


@pytest.mark.parametrize("both", ["causal"], indirect=True)
@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (
            [GOOD, GOOD | {"corrupted": "The pilot"}],
            {},
            "row 2, column corrupted: the two prompts are identical",
        ),
        (
            [{"clean": "a", "corrupted": "b", "correct_idx": 10**6}],
            {},
            "row 1: the token id 1000000 is outside",
        ),
        ([{"clean": "a", "corrupted": "b", "correct_idx": -1}], {}, "token id -1 is outside"),
        ([{"clean": "a", "corrupted": "b", "correct_idx": "is"}], {}, "'is' is not a token id"),
        (
            [{"clean": "a", "other": "b", "answer": "c"}],
            {},
            r"lacks the column corrupted \(it has: clean, other, answer\)",
        ),
        ([GOOD, GOOD | {"answer": None}], {}, "row 2, column answer: the cell is empty"),
        ([GOOD], {"columns": "clean=a"}, "lacks the column a"),
        ([GOOD], {"columns": "klean=clean"}, "not 'klean'"),
        ([GOOD | {"wrong": " is"}], {}, "the two answers are the same"),
        ([GOOD], {"sites": "L2H0"}, "has no L2H0: its blocks are 0 to 1"),
        ([GOOD], {"sites": "L1H2"}, "has no L1H2: that block's count from 0 to 1"),
        ([GOOD], {"sites": "L1N64"}, "has no L1N64"),
        ([GOOD], {"sites": "9.6"}, "'9.6' is not a site"),
        ([GOOD], {"sites": "L1H0", "layers": [1]}, "takes the place of --layers"),
        ([GOOD], {"sites": "L1H0", "to": "L1H1.q"}, "L1H0 is not below"),
        ([GOOD], {"to": "L1H1"}, "--to takes output alone"),
        ([GOOD], {"component": "heads", "window": 3}, "--window takes whole layers"),
        ([GOOD], {"mode": "mean", "direction": "both"}, "goes with --mode swap"),
    ],
)
def test_bad_input_is_refused_with_its_row_and_cause(both, rows, options, cause, tmp_path):
    with pytest.raises(cp.InputError, match=cause):
        cp.patch(rows, tmp_path / "out", model=both[0], **options)
    assert not (tmp_path / "out").exists()


def test_other_columns_are_mapped_and_a_model_may_lack_a_chat_template(model, tmp_path):
    rows = [{"a": "The pilot", "b": "The pilots", "clean": "no", "gold": "is"}]
    found = samples(rows, tmp_path, model, columns="clean=a,corrupted=b,answer=gold", layers=[0])
    assert found["item"][0] == "The {diff1: pilot|pilots} {answer: is|}"
    with pytest.raises(cp.InputError, match="--chat needs a model with a chat template"):
        cp.patch([GOOD], tmp_path / "chat", model=model, chat=True)
