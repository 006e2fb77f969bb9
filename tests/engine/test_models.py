"""Loaded models, some of them trained ones, against the unmodified model."""

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import tiny
import torch
import transformers
from oracle import hooked_logits, hooked_next_logits, unmodified, unmodified_decoder
from patched import samples

import causalprobe as cp
from causalprobe.engine.loading import as_model
from causalprobe.engine.passes import Activations, Logits, Passes, Replace, every_token
from causalprobe.subspaces.probes.treebank import read_treebank
from causalprobe.subspaces.probes.vectors import word_vectors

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


@pytest.mark.parametrize(
    "name", [pytest.param("roberta-base", marks=pytest.mark.slow), "distilgpt2"]
)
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


@pytest.mark.parametrize("family", ["mamba", "rwkv"])
def test_layers_are_numbered_from_the_embeddings_in_models_without_attention(family, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny.save_model(tmp_path / "t", "gpt2"))
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "vocab_size": len(tokenizer)}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **sizes)
    network = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for weight in network.parameters():
        weight += 0.12 * torch.randn_like(weight)
    network.save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    model = cp.load_model(tmp_path / "model", device="cpu")
    blocks = network.backbone.layers if family == "mamba" else network.rwkv.blocks
    base, donor = (torch.tensor([model.encode(f"The {x} here").ids]) for x in ("pilot", "pilots"))
    own, other = model.encode(" is are").ids[1:]

    def swap_subject(_block, inputs):
        inputs[0][0, 2] = inputs[0][1, 2]

    items = pd.DataFrame({"text": ["The {subject: pilot|pilots} here {answer: is|are}"]})
    rows = samples(items, tmp_path / "run", model, regions="subject", layers=[0, 1, 2])
    assert rows["patched"].round(3).nunique() == 3
    for row in rows.itertuples():
        with blocks[row.layer].register_forward_pre_hook(swap_subject):
            logits = network(torch.cat([base, donor]), use_cache=False).logits[0, -1]
        assert row.patched == pytest.approx(float(logits[other] - logits[own]), abs=1e-4)
    treebank = read_treebank(tiny.save_treebank(tmp_path / "toy.conllu", count=1))
    (words,) = word_vectors(model, treebank, [0], tmp_path).layer(0)
    torch.testing.assert_close(
        words[0], network.get_input_embeddings()(base[0, 1]), atol=2e-3, rtol=0
    )
    assert "one off" in model.identity.mismatch("0" * 16)


def test_a_config_that_alters_the_block_takes_a_slower_rung_and_says_so(tmp_path, capsys):
    model = cp.load_model(tiny.save_model(tmp_path, is_decoder=True), device="cpu")
    assert model.engine.rung(40) == "replay" and "slower replay rung" in capsys.readouterr().err


def test_the_size_of_a_batch_is_the_users_to_choose(tiny_folder):
    model = cp.load_model(tiny_folder, device="cpu", batch_tokens=99)
    model.network.cls.predictions.bias.data += 1  # so that it is built again
    assert as_model(model).engine.batch_tokens == 99
    assert as_model(model, batch_tokens=7).engine.batch_tokens == 7
    with pytest.raises(cp.InputError, match="batch_tokens must be between 1 and"):
        as_model(model, batch_tokens=0)


def test_berts_pooler_and_next_sentence_head_are_harmless(tiny_folder, model, tmp_path):
    transformers.BertForPreTraining.from_pretrained(tiny_folder).save_pretrained(tmp_path)
    model.tokenizer.save_pretrained(tmp_path)
    assert "cls.seq_relationship.bias" in safetensors.torch.load_file(
        tmp_path / "model.safetensors"
    )
    assert cp.load_model(tmp_path, device="cpu").fingerprint == model.fingerprint


def test_a_head_of_its_own_is_used_although_the_config_ties_it(tmp_path, edit_config):
    tiny.save_model(tmp_path, "llama", tie_word_embeddings=False)
    edit_config(tmp_path, tie_word_embeddings=True)
    head = safetensors.torch.load_file(tmp_path / "model.safetensors")["lm_head.weight"]
    assert torch.equal(cp.load_model(tmp_path, device="cpu").network.lm_head.weight, head)
