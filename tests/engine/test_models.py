"""Loaded models, some of them trained ones, against the unmodified model."""

import numpy as np
import pytest
import tiny
import torch
from oracle import hooked_logits, hooked_next_logits, unmodified, unmodified_decoder

import causalprobe as cp
from causalprobe.engine.passes import Activations, Logits, Passes, Replace, every_token

FAST = ["bert", "roberta", "xlm-roberta", "distilbert", "modernbert", "electra"]
TEXTS = ["The pilot near the kings often is old.", "The dog is here.", "The dog has joy."]


@torch.no_grad()
def agree(ours, theirs, layer):
    """On clean passes of mixed lengths, and after a patch of two positions."""
    prompts, engine = [ours.encode(text).ids for text in TEXTS], ours.engine
    layers = [0, layer, *[ours.layers] * ours.causal]
    reads = [Activations(engine.layer(number), *every_token(prompts)) for number in layers]
    states = engine.run(Passes(prompts, reads=reads))
    outputs = [theirs(torch.tensor([ids]), output_hidden_states=True) for ids in prompts]
    expected = [torch.cat([x.hidden_states[number][0] for x in outputs]) for number in layers]
    torch.testing.assert_close(states, expected, atol=2e-4, rtol=1e-5)

    noise = torch.randn(5, 2, ours.width, generator=torch.Generator().manual_seed(0))
    vectors, passes = states[1][[2, 5]] + noise * states[1][1:7].std(), np.arange(5)
    patch = Replace(engine.layer(layer), passes[:, None], [2, 5], vectors)
    read = Logits(passes, ours.reads_at(7), range(300))
    (logits,) = engine.run(Passes(prompts, prompt=0 * passes, edits=[patch], reads=[read]))
    hooked = hooked_next_logits if ours.causal else hooked_logits
    expected = hooked(theirs, prompts[0], layer, 7, {2: vectors[:, 0], 5: vectors[:, 1]})[:, :300]
    torch.testing.assert_close(logits, expected, atol=2e-4, rtol=1e-5)
    assert (logits[0] - logits[1]).abs().max() > 1e-3


@pytest.fixture(scope="module", params=[*FAST, "albert", "longformer", "squeezebert"])
def pair(request, tmp_path_factory):
    folder = tiny.save_model(tmp_path_factory.mktemp("model"), request.param)
    ours = cp.load_model(folder, device="cpu")
    assert (ours.engine.rung(16) == "branches") == (request.param in FAST)
    return ours, unmodified(folder)


def test_layers_are_transformers_hidden_states(pair):
    agree(*pair, tiny.LAYERS - 1)


@pytest.mark.slow
def test_each_tokenizer_yields_a_run(pair, tmp_path):
    design = cp.Design(templates="paper", items=1, radii=1, draws=1)  # it has all of their words
    samples = cp.sample(tmp_path, design, model=pair[0], probe=tiny.random_probe()).samples()
    assert samples["dataset"].nunique() == 6 and samples["prob"].between(0, 1).all()
    assert samples["text"].str.contains(pair[0].tokenizer.mask_token, regex=False).all()
    assert (tmp_path / "dropped.csv").read_text() == "dataset,item,reason\n"


@pytest.mark.parametrize("name", ["roberta-base", "distilgpt2"])
def test_a_trained_model(name):
    ours = cp.load_model(name, device="cpu")
    agree(ours, (unmodified_decoder if ours.causal else unmodified)(ours.name), 4)
    assert ours.engine.rung(16) == "branches"


def test_real_pythia_keeps_the_fastest_rung_though_float32_is_coarse_for_it():
    assert cp.load_model("EleutherAI/pythia-70m", device="cpu").engine.rung(16) == "branches"


@pytest.mark.parametrize("use_onednn", [False, True])
def test_either_library_multiplies(use_onednn, model, tiny_folder, monkeypatch):
    if use_onednn and not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    monkeypatch.setattr("causalprobe.engine.matrices.USE_ONEDNN", use_onednn)
    agree(model, unmodified(tiny_folder), 1)


def test_a_half_precision_checkpoint_is_widened(tmp_path):
    folder = tiny.save_model(tmp_path, dtype=torch.bfloat16)
    agree(cp.load_model(folder, device="cpu"), unmodified(folder), 1)
