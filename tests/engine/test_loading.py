"""What cannot be used is refused as it loads, with the cause."""

import json
import shutil
import socket
import warnings

import huggingface_hub
import pandas as pd
import peft
import pytest
import safetensors.torch
import tiny
import torch
import transformers
from oracle import unmodified, unmodified_decoder
from patched import samples

import causalprobe as cp
from causalprobe.engine import checkpoints, devices, placing
from causalprobe.engine.devices import choose_device
from causalprobe.engine.loading import as_model
from causalprobe.subspaces.probes.treebank import read_treebank
from causalprobe.subspaces.probes.vectors import word_vectors


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_a_folder_without_tokenizer_files_is_refused(family, tmp_path):
    tiny.save_model(tmp_path, family)
    for path in tmp_path.glob("*token*"):
        path.unlink()
    with pytest.raises(cp.InputError, match="lacks its tokenizer's files"):
        cp.load_model(tmp_path)


def test_a_model_without_its_head_is_refused(tiny_folder, tmp_path):
    unmodified(tiny_folder).base_model.save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny_folder).save_pretrained(tmp_path)
    with pytest.raises(cp.InputError, match="masked-language-model head"):
        cp.load_model(tmp_path)


@pytest.mark.parametrize(
    ("family", "config", "cause"),
    [
        ("bert", {"vocab_size": 100}, "another model's tokenizer"),
        ("bart", {"decoder_layers": 1, "encoder_ffn_dim": 8}, "encoder-decoder"),
        ("xmod", {}, "Input language unknown"),
        ("bert", {"layer_norm_eps": -1e9}, "not finite"),
    ],
)
def test_a_model_that_cannot_be_run_is_refused(family, config, cause, tmp_path):
    with pytest.raises(cp.InputError, match=cause):
        cp.load_model(tiny.save_model(tmp_path, family, **config))


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize("family", ["gpt2", "bert"])
def test_a_classifier_is_refused_by_its_unused_weights(family, tmp_path):
    tiny.save_model(tmp_path, family)
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path)
    classifier.save_pretrained(tmp_path)
    with pytest.raises(cp.InputError, match=r"unused, such as (score|classifier)\."):
        cp.load_model(tmp_path)


@pytest.mark.parametrize("family", ["llama", "bert"])
def test_a_config_with_too_few_layers_is_refused_even_for_scoring(family, tmp_path):
    tiny.save_model(tmp_path, family)
    edit_config(tmp_path, num_hidden_layers=tiny.LAYERS - 1)
    with pytest.raises(cp.InputError, match=rf"unused, such as .*layers?\.{tiny.LAYERS - 1}\."):
        cp.evaluate(model=tmp_path, design=cp.Design(items=1))


def test_berts_pooler_and_next_sentence_head_are_harmless(tiny_folder, model, tmp_path):
    transformers.BertForPreTraining.from_pretrained(tiny_folder).save_pretrained(tmp_path)
    model.tokenizer.save_pretrained(tmp_path)
    assert "cls.seq_relationship.bias" in safetensors.torch.load_file(
        tmp_path / "model.safetensors"
    )
    assert cp.load_model(tmp_path, device="cpu").fingerprint == model.fingerprint


def test_a_head_of_its_own_is_used_although_the_config_ties_it(tmp_path):
    tiny.save_model(tmp_path, "llama", tie_word_embeddings=False)
    edit_config(tmp_path, tie_word_embeddings=True)
    head = safetensors.torch.load_file(tmp_path / "model.safetensors")["lm_head.weight"]
    assert torch.equal(cp.load_model(tmp_path, device="cpu").network.lm_head.weight, head)


def test_an_adapter_beside_its_base_is_refused_by_name(tmp_path):
    base = unmodified_decoder(tiny.save_model(tmp_path, "llama"))
    adapted = peft.get_peft_model(base, peft.LoraConfig(target_modules=["q_proj"]))
    adapted.save_pretrained(tmp_path, save_embedding_layers=False)
    with pytest.raises(cp.InputError, match=r"adapter_config\.json.*merge_and_unload"):
        cp.load_model(tmp_path)


@pytest.mark.parametrize("family", ["gpt2", "bert"])
@pytest.mark.parametrize(
    "text",
    [
        "The {subject: pilot|pilots} near zebra here {answer: is|are} tall.",
        "The {subject: pilot|pilots} here {answer: is|zebra} tall.",
    ],
)
def test_a_token_past_the_vocabulary_is_named_where_it_is_used(family, text, tmp_path):
    folder = tiny.save_model(tmp_path / "model", family)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(transformers.AddedToken("zebra", lstrip=True))
    tokenizer.save_pretrained(folder)
    model = cp.load_model(folder, device="cpu")
    with pytest.raises(cp.InputError, match=r"zebra.*resize_token_embeddings"):
        samples(pd.DataFrame({"text": [text]}), tmp_path / "run", model)


@pytest.mark.parametrize("family", ["gpt2", "llama"])  # only the second's tokenizer adds one
def test_a_chosen_start_token_is_the_only_one(family, tmp_path, invoke):
    folder = tiny.save_model(tmp_path / "model", family)
    model = cp.load_model(folder, device="cpu", start="</s>")
    assert model.tokenizer.convert_ids_to_tokens(model.encode("the dog").ids) == [
        "</s>",
        "the",
        "Ġdog",
    ]
    (items := tmp_path / "items.csv").write_text("text\nThe {subject: dog|dogs} {answer: is|are}\n")
    invoke("patch", items, "--model", folder, "--start", "</s>", "--out", tmp_path / "run")
    run = cp.Run(tmp_path / "run")
    assert run.manifest["model"]["start_token"] == "</s>"
    ids, (own, other) = model.encode("The dog").ids, model.encode(" is are").ids[1:]
    logits = unmodified_decoder(folder)(torch.tensor([ids])).logits[0, -1].detach()
    assert run.samples()["base"][0] == pytest.approx(float(logits[other] - logits[own]), abs=1e-4)
    assert "other settings" in invoke(
        "patch", items, "--model", folder, "--out", run.path, fails=True
    )


@pytest.mark.parametrize(
    ("family", "options", "cause"),
    [
        ("gpt2", {"start": "the dog"}, "takes one token"),
        ("gpt2", {"start": ""}, "takes one token"),
        ("gpt2", {"start": "zzz"}, "takes one token"),
        ("gpt2", {"start": "<s>", "start_token": False}, "not both"),
        ("bert", {"start": "the"}, "for causal models"),
    ],
)
def test_a_start_that_cannot_be_used_is_refused(family, options, cause, tmp_path):
    with pytest.raises(cp.InputError, match=cause):
        cp.load_model(tiny.save_model(tmp_path, family), **options)


@pytest.mark.parametrize("first_is_half", [False, True])
def test_the_precision_error_is_against_the_weights_and_not_the_config(first_is_half, tmp_path):
    tiny.save_model(tmp_path, "llama")
    weights = safetensors.torch.load_file(file := tmp_path / "model.safetensors")
    if first_is_half:
        weights[min(weights)] = weights[min(weights)].bfloat16()
        safetensors.torch.save_file(weights, file, {"format": "pt"})
    honest = cp.load_model(tmp_path, device="cpu", precision="bfloat16")
    edit_config(tmp_path, dtype="bfloat16")
    model = cp.load_model(tmp_path, device="cpu", precision="bfloat16")
    assert model.precision_error == honest.precision_error > 0
    assert model.fingerprint == cp.load_model(tmp_path, device="cpu").fingerprint
    rounded = {name: x.bfloat16() for name, x in weights.items()}
    safetensors.torch.save_file(rounded, file, {"format": "pt"})
    assert (
        cp.load_model(tmp_path, device="cpu", precision="bfloat16").precision_error
        != model.precision_error
    )


def test_bfloat16_is_tried_before_float32_where_float16_overflows(tmp_path, monkeypatch, capsys):
    network = unmodified_decoder(tiny.save_model(tmp_path, "llama"))
    network.model.embed_tokens.weight.data *= 1e6
    network.save_pretrained(tmp_path)
    model = as_on_a_gpu(tmp_path, monkeypatch)
    assert model.precision == "bfloat16" and 0 < model.precision_error < 0.1
    assert "does not run in float16" in capsys.readouterr().err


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


def test_a_layer_that_lacks_a_vector_for_each_token_is_refused(tiny_folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)
    sizes = {"d_model": 16, "n_head": 2, "d_head": 8, "d_inner": 16, "vocab_size": len(tokenizer)}
    pooling = transformers.FunnelForMaskedLM(transformers.FunnelConfig(block_sizes=[2, 2], **sizes))
    with pytest.raises(cp.InputError, match="no known module that holds the residual stream"):
        cp.load_model(pooling, tokenizer=tokenizer)


def as_on_a_gpu(folder, monkeypatch, **options):
    """Load with a GPU's choice of precision, and the CPU's arithmetic."""
    monkeypatch.setattr(placing, "choose_device", lambda _: torch.device("cuda"))
    monkeypatch.setattr(placing, "placement", lambda *_, **__: {"device_map": "cpu"})
    return cp.load_model(folder, **options)


def test_a_precision_that_is_too_coarse_is_flagged_or_left(tiny_folder, tmp_path, monkeypatch):
    assert not cp.load_model(tiny_folder, device="cpu", precision="float16").caution
    assert as_on_a_gpu(tiny_folder, monkeypatch).precision == "float16"
    monkeypatch.setattr("causalprobe.engine.language_model.COARSE", 1e-5)
    fallen_back = cp.load_model(tiny_folder)
    assert fallen_back.precision == "float32"
    assert torch.equal(
        fallen_back.network.cls.predictions.bias, unmodified(tiny_folder).cls.predictions.bias
    )
    design, probe = cp.Design(items=1, radii=1, draws=1), tiny.random_probe()
    run = cp.sample(tmp_path, design, model=tiny_folder, probe=probe, precision="float16")
    assert "is off by up to" in run.manifest["warnings"][0]


def test_float16_is_refused_or_left_where_a_model_cannot_run_in_it(tmp_path, capsys, monkeypatch):
    folder = tiny.save_model(tmp_path, "fnet")
    with pytest.raises(cp.InputError, match=r"not run in float16.*--precision float32"):
        cp.load_model(folder, device="cpu", precision="float16")
    model = as_on_a_gpu(folder, monkeypatch)
    assert model.precision == "float32" and "so float32 is tried" in capsys.readouterr().err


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


@pytest.fixture
def cut_off(tiny_folder, tmp_path, monkeypatch):
    """A cache with two commits of `lab/tiny`, and a hub at a port where nothing listens."""
    repository = tmp_path / "hub" / "models--lab--tiny"
    shutil.copytree(tiny_folder, repository / "snapshots" / ("a" * 40))
    tiny.save_model(repository / "snapshots" / ("b" * 40), seed=1)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("a" * 40)
    (repository / "refs" / "step-1").write_text("b" * 40)
    constants = huggingface_hub.constants
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", endpoint)
        monkeypatch.setattr(transformers.utils.hub, "_hf_api", None)  # it keeps its first endpoint
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(repository.parent))
        yield


def test_a_cached_model_loads_at_each_revision_without_the_hub(cut_off, model, capsys):
    latest = cp.load_model("lab/tiny", device="cpu")
    assert (latest.revision, latest.fingerprint) == ("a" * 40, model.fingerprint)
    assert "using the cached copy" in capsys.readouterr().err
    for revision in ("step-1", "b" * 40):
        earlier = cp.load_model("lab/tiny", device="cpu", revision=revision)
        assert earlier.revision == "b" * 40 and earlier.fingerprint != model.fingerprint


def test_only_a_models_folder_hides_a_short_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gpt2").mkdir()
    assert checkpoints.full_name("gpt2") == "openai-community/gpt2"
    (tmp_path / "gpt2" / "config.json").touch()
    assert checkpoints.full_name("gpt2") == "gpt2"


def test_a_folder_has_no_revisions(tiny_folder):
    with pytest.raises(cp.InputError, match="only a model on the hub has revisions"):
        cp.load_model(tiny_folder, revision="main")


@pytest.fixture
def gpu(monkeypatch):
    """torch sees one GPU, whose arithmetic is really the CPU's."""
    ones = torch.ones
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", lambda *shape, device: ones(*shape))


def old_card(monkeypatch):
    def fail(*_shape, device):
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with more flags")

    monkeypatch.setattr(torch, "ones", fail)
    return "no kernel image"


def old_driver(monkeypatch):
    def warn():
        warnings.warn("CUDA initialization: the driver is too old", stacklevel=1)
        return False

    monkeypatch.setattr(torch.cuda, "is_available", warn)
    return "driver is too old"


def cpu_build(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setattr(shutil, "which", lambda program: program)
    return "has no CUDA"


@pytest.mark.parametrize("fault", [old_card, old_driver, cpu_build])
def test_a_gpu_that_torch_cannot_use(fault, gpu, monkeypatch, capsys):
    cause = fault(monkeypatch)
    assert choose_device("auto").type == "cpu"
    assert cause in capsys.readouterr().err
    with pytest.raises(cp.InputError, match=cause):
        choose_device("cuda")


def test_having_no_gpu_needs_no_note(gpu, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu" and not capsys.readouterr().err


def test_a_working_gpu_is_taken_with_tf32_off(gpu):
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
    assert choose_device("auto").type == "cuda"
    assert not torch.backends.cuda.matmul.allow_tf32 and not torch.backends.cudnn.allow_tf32


def test_an_apple_gpu_is_taken(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [choose_device(name).type for name in ("auto", "mps", "cpu")] == ["mps", "mps", "cpu"]
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(cp.InputError, match="no Apple GPU"):
        choose_device("mps")


@pytest.mark.parametrize(
    ("size", "any_gpu", "spill", "expected"),
    [
        (50, True, True, ["cuda:0"]),
        (95, True, True, ["cuda:1"]),  # the first would have no room for a batch
        (250, True, True, [0, 1, "cpu"]),
        (250, False, True, [0, "cpu"]),
        (250, False, False, ["cuda"]),
    ],
)
def test_a_model_is_spread_only_if_no_one_gpu_holds_it(size, any_gpu, spill, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: ([100, 200][gpu], 200))
    chosen = devices.placement(torch.device("cuda"), size, any_gpu=any_gpu, spill=spill)
    assert list(chosen.get("max_memory") or map(str, chosen["device_map"].values())) == expected


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_a_spread_checkpoint_is_the_same_model(precision, tmp_path, monkeypatch, capsys):
    folder = tiny.save_model(tmp_path / "model", "llama")
    whole = cp.load_model(folder, device="cpu", precision=precision)
    sizes = []

    def spread(_device, size, **_):
        sizes.append(size)
        room = {"max_memory": {"cpu": size * 3 // 4}, "offload_folder": tmp_path / "offload"}
        return {"device_map": "auto", **room}

    monkeypatch.setattr(placing, "choose_device", lambda _: torch.device("cuda"))
    monkeypatch.setattr(placing, "placement", spread)
    model = cp.load_model(folder, precision=precision)
    assert sizes[-1] == sum(weight.nbytes for weight in whole.network.parameters())
    assert set(model.network.hf_device_map.values()) == {"cpu", "disk"}
    assert (model.fingerprint, model.precision) == (whole.fingerprint, precision)
    assert "does not fit on the GPUs" in capsys.readouterr().err
    items = pd.DataFrame({"text": ["The {subject: pilot|pilots} here {answer: is|are} tall."]})
    rows, expected = (
        samples(items, tmp_path / str(id(x)), x, layers=[1, 3]) for x in (model, whole)
    )
    pd.testing.assert_frame_equal(rows, expected, atol=1e-4 if precision == "float32" else 0.02)


def test_a_model_that_does_not_fit_is_refused(tiny_folder, monkeypatch):
    def fail(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(transformers.AutoModelForMaskedLM, "from_pretrained", fail)
    with pytest.raises(cp.InputError, match="does not fit in the memory"):
        cp.load_model(tiny_folder)
