"""A changed model is another model, and a copy of it is the same."""

import hashlib
import json
import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import peft
import pytest
import tiny
import torch
import transformers
from helpers import RELEASED
from oracle import unmodified, unmodified_decoder
from patched import samples
from tokenizers import normalizers, processors

import causalprobe as cp
from causalprobe.engine.fingerprint import fingerprint
from causalprobe.subspaces.probes.catalog import find_probes, has_probe

ITEMS = pd.DataFrame({"text": ["The {subject: pilot|pilots} here {answer: is|are} tall."]})
SMALL = cp.Design(items=1, radii=1, draws=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("llama"), "llama")


@pytest.fixture
def network(folder):
    return unmodified_decoder(folder)


@pytest.fixture
def tokenizer(folder):
    return transformers.AutoTokenizer.from_pretrained(folder)


def ablate(network):
    """One weight that a sample of the weights passes over."""
    network.get_input_embeddings().weight.data[0, 1] = 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_each_of_100_edits_of_one_weights_last_bit_is_noticed(
    dtype, network, tokenizer, monkeypatch
):
    monkeypatch.setattr("causalprobe.engine.fingerprint.CHUNK", 3000)  # several to a matrix
    weights, rng = list(network.to(dtype).parameters()), np.random.default_rng(0)
    seen = [fingerprint(network, tokenizer)]
    for turn in range(100):
        flat = weights[turn % len(weights)].data.view(-1)
        index = rng.integers(len(flat))
        before = flat[index].clone()
        flat[index] = torch.nextafter(before, before + 1)
        seen.append(fingerprint(network, tokenizer))
        flat[index] = before
    assert len(set(seen)) == 101 and fingerprint(network, tokenizer) == seen[0]


def _block(network):
    return network.model.layers[1]


CHANGES = {
    "rotary rates": lambda n, _: n.model.rotary_emb.inv_freq[2:].zero_(),
    "blocks swapped": lambda n, _: n.model.layers.insert(0, n.model.layers.pop(1)),
    "config": lambda n, _: setattr(n.config, "rms_norm_eps", 0.1),
    "config's rope": lambda n, _: n.config.rope_parameters.update(rope_theta=50.0),
    "activation": lambda n, _: setattr(_block(n).mlp, "act_fn", torch.nn.ReLU()),
    "attribute": lambda n, _: setattr(_block(n).self_attn, "scaling", 0.0),
    "unset attribute": lambda n, _: setattr(n.model.embed_tokens, "max_norm", 0.1),
    "hook": lambda n, _: _block(n).mlp.register_forward_hook(lambda _m, _i, x: 0 * x),
    "method": lambda n, _: setattr(_block(n).mlp, "forward", lambda x: 0 * x),
    "added token": lambda _, t: t.add_tokens("zebra"),
    "start token": lambda _, t: setattr(t, "bos_token", "</s>"),
    "case": lambda _, t: setattr(t.backend_tokenizer, "normalizer", normalizers.Lowercase()),
    "no start": lambda _, t: setattr(t.backend_tokenizer, "post_processor", processors.ByteLevel()),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_other_change_is_noticed(change, network, tokenizer):
    before = fingerprint(network, tokenizer)
    CHANGES[change](network, tokenizer)
    assert fingerprint(network, tokenizer) != before


def test_two_tokens_that_trade_ids_are_noticed(folder, network, tokenizer, tmp_path):
    file = shutil.copytree(folder, tmp_path / "copy") / "tokenizer.json"
    steps = json.loads(file.read_text())
    ids = steps["model"]["vocab"]
    ids["dog"], ids["child"] = ids["child"], ids["dog"]
    file.write_text(json.dumps(steps))
    assert cp.load_model(file.parent).fingerprint != fingerprint(network, tokenizer)


def test_a_4_bit_layers_scales_count_and_it_is_not_asked_for_its_state(network, tokenizer):
    layer, scales = _block(network).mlp.up_proj.requires_grad_(False), {"absmax": torch.ones(3)}
    layer.weight.quant_state = mock.Mock(as_dict=lambda packed: scales)
    layer.__class__ = type("Linear4bit", (torch.nn.Linear,), {"_save_to_state_dict": None})
    before = fingerprint(network, tokenizer)
    scales["absmax"][1] = 2
    assert fingerprint(network, tokenizer) != before


def test_adapters_count_and_so_does_which_is_active(network, tokenizer):
    seen = [fingerprint(network, tokenizer)]
    lora = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(network, lora)
    adapted.add_adapter("second", lora)
    seen.append(first := fingerprint(network, tokenizer))
    with adapted.disable_adapter():
        seen.append(fingerprint(network, tokenizer))
    assert fingerprint(network, tokenizer) == first
    adapted.set_adapter("second")
    seen.append(fingerprint(network, tokenizer))
    _block(network).self_attn.q_proj.set_scale("second", 0.5)
    seen.append(fingerprint(network, tokenizer))
    _block(network).self_attn.q_proj.lora_B["second"].weight.data[0, 0] = 0
    assert len({*seen, fingerprint(network, tokenizer)}) == 6


@pytest.mark.parametrize("family", ["bert", "modernbert", "gpt2", "gemma2", "qwen2"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_model_saved_again_or_used_in_memory_is_the_same(family, dtype, tmp_path):
    folder = tiny.save_model(tmp_path / "first", family, dtype=dtype)
    model = cp.load_model(folder, device="cpu")
    network = type(model.network).from_pretrained(folder, attn_implementation="eager")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.pad_token = tokenizer.unk_token
    batch = tokenizer(
        ["a", "the dog"], padding=True, truncation=True, max_length=9, return_tensors="pt"
    )
    network(batch["input_ids"], output_hidden_states=True)
    network.enable_input_require_grads()
    network.train().config.use_cache = False
    assert network.dtype == dtype and fingerprint(network, tokenizer) == model.fingerprint
    network.save_pretrained(tmp_path / "second", max_shard_size="200KB")
    tokenizer.save_pretrained(tmp_path / "second")
    again = cp.load_model(tmp_path / "second", device="cpu", precision="float16")
    assert again.fingerprint == model.fingerprint


@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("is_finished", [True, False])
def test_a_run_is_neither_resumed_nor_finished_by_an_edited_model(
    is_finished, precision, folder, tmp_path
):
    model = cp.load_model(folder, device="cpu", precision=precision)
    before = samples(ITEMS, tmp_path / "run", model)
    if not is_finished:
        shutil.rmtree(tmp_path / "run" / "samples")
    neuron = _block(model.network).mlp.down_proj.weight[:, 5]
    kept = neuron.clone()
    neuron.zero_()
    with pytest.raises(cp.InputError, match=r"another model than .*edited.*their weights\)"):
        samples(ITEMS, tmp_path / "run", model)
    assert abs(samples(ITEMS, tmp_path / "edited", model)["base"][0] - before["base"][0]) > 1e-3
    neuron.copy_(kept)
    for same in (model, folder):
        again = samples(ITEMS, tmp_path / "run", same, precision=precision, device="cpu")
        pd.testing.assert_frame_equal(again, before)


@pytest.mark.slow
def test_a_model_with_hooks_runs_with_them_and_never_resumes(network, tokenizer, tmp_path):
    model, dose = cp.load_model(network, tokenizer=tokenizer), [1.0]
    plain = samples(ITEMS, tmp_path / "plain", model)
    _block(network).mlp.register_forward_hook(lambda _m, _i, x: dose[0] * x)
    pd.testing.assert_frame_equal(samples(ITEMS, tmp_path / "run", model), plain, atol=1e-4)
    dose[0] = 0.0
    with pytest.raises(cp.InputError, match="hooks"):
        samples(ITEMS, tmp_path / "run", model)
    assert abs(samples(ITEMS, tmp_path / "other", model)["base"][0] - plain["base"][0]) > 0.01
    treebank = tiny.save_treebank(tmp_path / "toy.conllu")
    assert cp.sample(tmp_path / "study", SMALL, model=model, probes=1, treebank=treebank).finished


@pytest.mark.slow
def test_an_edited_model_takes_no_probe_cache_or_vectors_of_the_original(tiny_folder, tmp_path):
    model, treebank = cp.load_model(tiny_folder), tiny.save_treebank(tmp_path / "toy.conllu")
    (probe,) = find_probes(model, {1: 1}, treebank)[1]
    training = {"model": model, "layer": 1, "epochs": 1, "rank": 4, "vectors": tmp_path / "vectors"}
    cp.train_probe(treebank, **training)
    kept = len(list(training["vectors"].iterdir()))
    ablate(model.network)
    with pytest.raises(cp.InputError, match="There is no probe"):
        cp.sample(tmp_path / "study", SMALL, model=model, layer=1)
    with pytest.raises(cp.InputError, match=r"their weights.*bare matrix"):
        cp.sample(tmp_path / "study", SMALL, model=model, probe=probe)
    with pytest.raises(cp.InputError, match=r"their weights.*bare matrix"):
        samples(ITEMS, tmp_path / "patch", model, subspace=probe)
    assert len(samples(ITEMS, tmp_path / "patch", model, subspace=probe.B, layers=[1]))
    assert cp.sample(tmp_path / "study", SMALL, model=model, probe=cp.Probe(probe.B, 1)).finished
    cp.train_probe(treebank, **training)
    assert len(list(training["vectors"].iterdir())) == 2 * kept


def as_released(folder):
    """The first fingerprint, as the release took it."""
    digest = hashlib.sha256()
    for _, weight in sorted(unmodified(folder).base_model.named_parameters()):
        flat = weight.detach().flatten()
        digest.update(flat[:: max(1, len(flat) // 1021)].numpy().tobytes())
    return digest.hexdigest()[:16]


def test_a_run_with_the_first_fingerprint_resumes_but_not_after_an_edit(
    tiny_folder, tmp_path, capsys
):
    model = cp.load_model(tiny_folder, device="cpu")
    before, manifest = samples(ITEMS, tmp_path, model), cp.Run(tmp_path).manifest
    manifest["identity"]["model"] = as_released(tiny_folder)
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    shutil.rmtree(tmp_path / "samples")
    pd.testing.assert_frame_equal(samples(ITEMS, tmp_path, model), before)
    assert capsys.readouterr().err.count("by a sample of its weights") == 1
    with pytest.raises(cp.InputError, match="their weights"):
        samples(ITEMS, tmp_path, tiny.save_model(tmp_path / "other", seed=1))
    ablate(model.network)
    for edited in (model, cp.load_model(model.network, tokenizer=model.tokenizer)):
        with pytest.raises(cp.InputError, match="older fingerprint misses edits"):
            samples(ITEMS, tmp_path, edited)


def test_probes_and_vectors_with_the_first_fingerprint_are_found(model, tiny_folder, tmp_path):
    first, treebank = as_released(tiny_folder), tiny.save_treebank(tmp_path / "toy.conllu")
    released = replace(model, identity=replace(model.identity, fingerprint=first, held=None))
    training = {"layer": 1, "epochs": 1, "rank": 4, "vectors": tmp_path / "vectors"}
    probe = cp.train_probe(treebank, model=released, **training)
    probe.save(tmp_path / "cache" / f"{first}-layer1-{probe.training['sha256'][:16]}.safetensors")
    kept = sorted(training["vectors"].iterdir())
    assert find_probes(model, {1: 1}, treebank)[1][0].sha256 == probe.sha256
    assert cp.train_probe(treebank, model=model, **training).fingerprint == model.fingerprint
    assert sorted(training["vectors"].iterdir()) == kept


def test_shipped_and_released_files_are_for_bert_and_not_for_an_edited_one(bert):
    (subspace,) = (RELEASED / "patch-v2" / "subspaces").iterdir()
    for file in (*(RELEASED / "cache-v1").glob("*.safetensors"), subspace):
        assert cp.load_probe(file).mismatch(bert) is None
    network = unmodified(bert.name)
    assert has_probe(cp.load_model(network, tokenizer=bert.tokenizer), 7)
    ablate(network)
    assert not has_probe(cp.load_model(network, tokenizer=bert.tokenizer), 7)


def test_dask_refuses_a_model_that_is_only_in_memory(folder, network, tokenizer, tmp_path):
    edited, client = cp.load_model(folder), mock.Mock()
    ablate(edited.network)
    for model in (edited, cp.load_model(network, tokenizer=tokenizer)):
        with pytest.raises(cp.InputError, match="save_pretrained"):
            samples(ITEMS, tmp_path / "run", model, scheduler=client)
    assert not client.submit.called and not (tmp_path / "run").exists()
