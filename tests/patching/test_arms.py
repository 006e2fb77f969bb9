"""What `patch` measures, against plain hooks."""

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from patch_oracle import PATHS, Oracle
from patched import samples

import causalprobe as cp

# The donor is longer, shorter, and as long; no two rows share a word, so neurons can be screened.
TEXTS = [
    "The {subject: pilot|old pilots} near the {noun: guards} here {answer: is|are} tall.",
    "The {subject: tall young kings|king} by the {noun: doctor|doctors} here {answer: are|is} old.",
    "The {subject: child|children} {noun: behind|next to} the people {answer: has|have} joy.",
    "A {subject: dog|good dog} that {noun: likes|hates} people {answer: smiles|smile}.",
]
ROWS = pd.DataFrame({"text": TEXTS})


@pytest.fixture(scope="module", params=PATHS)
def family(request, tmp_path_factory):
    folder = tiny.save_model(tmp_path_factory.mktemp(request.param), request.param)
    return cp.load_model(folder, device="cpu"), Oracle(folder)


@pytest.mark.parametrize("component", ["residual", "attention", "mlp", "heads", "neurons"])
def test_effects_equal_a_plain_hooks_with_donors_of_other_lengths(family, component, tmp_path):
    model, oracle = family
    rows = samples(
        ROWS, tmp_path, model, component=component, neurons=4 if component == "neurons" else None
    )
    rows = rows.assign(effect=rows["patched"] - rows["base"])
    # The largest at each layer, so that no check is of 0 against 0 alone, and a few at random.
    largest = rows.loc[rows["effect"].abs().groupby(rows["layer"]).idxmax()]
    assert largest["effect"].abs().max() > 0.01
    for row in pd.concat([largest, rows.sample(3, random_state=0)]).to_dict("records"):
        index = None if pd.isna(row["index"]) else int(row["index"])
        expected = oracle.effect(row["item"], component, row["layer"], row["region"], index)
        assert row["effect"] == pytest.approx(expected, abs=1e-4), row


def test_every_token_of_a_layer_gives_the_donors_own_output(family, tmp_path):
    even = "The {subject: pilot|pilots} near the {noun: kings|king} here {answer: is|are} tall."
    table = pd.DataFrame({"text": [even, TEXTS[0]]})
    rows = samples(table, tmp_path, family[0], regions="all")
    assert set(rows["item"]) == {even} and abs(rows["donor"][0] - rows["base"][0]) > 0.01
    np.testing.assert_allclose(rows["patched"], rows["donor"], atol=1e-4)
    assert "unequal lengths" in pd.read_csv(tmp_path / "dropped.csv")["reason"].item()


@pytest.fixture(scope="module")
def oracle(tiny_folder):
    return Oracle(tiny_folder)


@pytest.mark.parametrize("component", ["residual", "mlp", "heads"])
def test_a_sentence_patched_with_itself_does_not_change(model, component, tmp_path):
    table = pd.DataFrame({"text": ["The {subject: pilot} near the kings {answer: is|are} tall."]})
    rows = samples(table, tmp_path, model, component=component)
    assert rows["patched"].equals(rows["base"]) and rows["donor"].equals(rows["base"])


def test_an_oblique_subspace_and_its_complement_equal_a_hooks(model, oracle, tmp_path):
    read, write = np.random.default_rng(0).normal(size=(2, 3, tiny.WIDTH))
    torch.save({"read": torch.tensor(read), "write": torch.tensor(write.T)}, tmp_path / "own.pt")
    P = torch.tensor(write.T @ np.linalg.inv(read @ write.T) @ read).float()
    options = {"subspace": [tmp_path / "own.pt"], "layers": [1], "regions": "subject"}
    rows = samples(ROWS, tmp_path / "run", model, **options).query("subspace == 'own'")
    for row in rows.itertuples():
        site = row.item, "residual", 1, "subject"
        alone = oracle.effect(*site, change=lambda own, donors: own + P @ (donors - own))
        rest = oracle.effect(*site, change=lambda own, donors: donors - P @ (donors - own))
        measured = [row.patched - row.base, row.complement - row.base]
        assert measured == pytest.approx([alone, rest], abs=1e-4)


def test_ablation_puts_in_the_mean_of_bases_and_donors(model, oracle, tmp_path):
    site = "mlp", 2, "subject"
    mean = torch.stack([oracle.activation(t, side, *site) for t in TEXTS for side in (0, 1)]).mean(
        0
    )
    options = {"component": "mlp", "mode": "mean", "layers": [2], "regions": "subject"}
    for row in samples(ROWS, tmp_path, model, **options).itertuples():
        expected = oracle.effect(row.item, *site, change=lambda own, donors: mean)
        assert row.patched - row.base == pytest.approx(expected, abs=1e-4)


def test_attention_is_from_the_prediction_to_all_of_a_regions_tokens(model, oracle, tmp_path):
    rows = samples(ROWS[1:2], tmp_path, model, component="heads", regions="subject")
    ids, last, _ = oracle.sentence(TEXTS[1], 0)
    oracle.model.set_attn_implementation("eager")
    with torch.no_grad():
        weights = torch.cat(oracle.model(torch.tensor([ids]), output_attentions=True).attentions)
    expected = weights[:, :, last["answer"], 2:5].sum(2).flatten()
    np.testing.assert_allclose(rows["attention"], expected, atol=1e-5)


def test_all_tokens_of_a_region_drop_pairs_of_unequal_lengths(model, tmp_path):
    both = "The {subject: old king|young kings} here {answer: is|are} tall."
    table = pd.DataFrame({"text": [both, TEXTS[0]]})
    rows = samples(table, tmp_path, model, pieces="all", layers=[0], regions="subject")
    assert rows["patched"].item() == pytest.approx(rows["donor"].item(), abs=1e-4)
    reason = pd.read_csv(tmp_path / "dropped.csv")["reason"].item()
    assert "1 tokens in the base and 2 in the donor" in reason


def test_a_model_with_shared_blocks_is_patched_only_in_its_stream(tmp_path):
    model = cp.load_model(tiny.save_model(tmp_path / "albert", "albert"), device="cpu")
    even = pd.DataFrame({"text": ["The {subject: pilot|pilots} here {answer: is|are} tall."]})
    rows = samples(even, tmp_path / "run", model, regions="all")
    np.testing.assert_allclose(rows["patched"], rows["donor"], atol=1e-4)
    with pytest.raises(cp.InputError, match="no known module that holds the heads"):
        samples(even, tmp_path / "heads", model, component="heads")
