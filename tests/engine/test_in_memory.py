"""A model that the user holds runs as it is, and is left as it was."""

import copy

import pandas as pd
import peft
import pytest
import tiny
import torch
import transformers
from patch_oracle import Oracle
from patched import samples

import causalprobe as cp

ITEMS = pd.DataFrame({"text": ["The {subject: pilot|pilots} near kings {answer: is|are} tall."]})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("llama"), "llama", attention_dropout=0.5)


@pytest.fixture
def oracle(folder):
    return Oracle(folder)


def fine_tuned(network, *_):
    network.model.layers[1].mlp.up_proj.weight.data *= -2
    return network


def with_lora(network, *_):
    torch.manual_seed(0)
    matrices = ["q_proj", "o_proj", "down_proj"]
    lora = peft.LoraConfig(target_modules=matrices, init_lora_weights=False, lora_dropout=0.5)
    return peft.get_peft_model(network, lora).eval()


def offloaded(_network, folder, scratch):
    parts = ["model.embed_tokens", "model.layers.1", "model.layers.2", "lm_head"]
    places = dict.fromkeys(parts, "disk")
    places |= dict.fromkeys(
        ["model.layers.0", "model.layers.3", "model.norm", "model.rotary_emb"], "cpu"
    )
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, device_map=places, offload_folder=scratch
    )


def compiled(network, *_):
    return torch.compile(network, backend="eager")


def state(network):
    """Every attribute of every module, with each tensor's values and flags."""

    def described(x):
        if isinstance(x, torch.Tensor):
            values = None if x.is_meta else x.detach().double().numpy().tobytes()
            return id(x), x.dtype, x.device, x.requires_grad, x.grad is None, values
        if isinstance(x, transformers.PreTrainedConfig):
            return copy.deepcopy(vars(x))
        return {key: described(x[key]) for key in x} if isinstance(x, dict) else id(x)

    return [(type(module), described(vars(module))) for module in network.modules()]


@pytest.mark.parametrize("make", [fine_tuned, with_lora, offloaded, compiled])
@pytest.mark.parametrize("component", ["residual", "heads"])
def test_its_effects_are_a_plain_hooks_and_it_is_left_as_found(
    make, component, folder, oracle, tmp_path
):
    network = make(Oracle(folder).model, folder, tmp_path / "offload").train()
    before, random_state = state(network), torch.get_rng_state()
    model = cp.load_model(network, tokenizer=oracle.tokenizer)
    rows = samples(ITEMS, tmp_path / "run", model, component=component, regions="subject")
    assert state(network) == before and torch.equal(torch.get_rng_state(), random_state)
    if make in (fine_tuned, with_lora):
        make(oracle.model)
    rows = rows.assign(effect=rows["patched"] - rows["base"])
    assert rows["effect"].abs().max() > 0.01
    for row in rows.to_dict("records"):
        index = None if pd.isna(row["index"]) else int(row["index"])
        expected = oracle.effect(row["item"], component, row["layer"], "subject", index)
        assert row["effect"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("stop", [KeyboardInterrupt, ZeroDivisionError])
def test_it_is_left_as_found_when_a_pass_is_stopped(stop, oracle, tmp_path):
    network, calls = oracle.model.bfloat16().train(), []

    def count(*_):
        calls.append(None)
        if len(calls) == last:
            raise stop

    def work(out):
        samples(ITEMS, out, cp.load_model(network, tokenizer=oracle.tokenizer))

    network.model.layers[-1].mlp.down_proj.register_forward_hook(count)
    before, last = state(network), None
    work(tmp_path / "whole")
    for last in (1, len(calls)):  # as it loads, and in the run's last pass
        calls.clear()
        with pytest.raises((stop, cp.InputError)):
            work(tmp_path / str(last))
        assert state(network) == before


def test_a_half_precision_is_kept_and_its_error_measured(folder, oracle):
    model = cp.load_model(oracle.model.bfloat16(), tokenizer=oracle.tokenizer)
    assert model.precision == "bfloat16" and 1e-4 < model.precision_error < 0.1


def test_a_model_and_its_fine_tuned_copy_are_compared(folder, oracle):
    networks = oracle.model, fine_tuned(Oracle(folder).model)
    models = [cp.load_model(network, tokenizer=oracle.tokenizer) for network in networks]
    pairs = cp.evaluate(model=models, design=cp.Design(items=2)).pairs
    assert pairs.groupby("model")["margin"].mean().nunique() == 2


def with_prompt(network):
    tuning = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    return peft.get_peft_model(network, tuning)


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (lambda network: network, {"tokenizer": None}, "Give a tokenizer"),
        (lambda network: network, {"tokenizer": "gpt2"}, "fast tokenizer"),
        (lambda network: network, {"precision": "float16"}, "takes no device, precision"),
        (lambda network: network.double(), {}, "in float64"),
        (lambda network: network.model, {}, "LlamaModel is not a masked or a causal"),
        (lambda network: network.lm_head, {}, "Linear is not one of transformers'"),
        (
            lambda network: transformers.LlamaForSequenceClassification(network.config),
            {},
            "Classif",
        ),
        (with_prompt, {}, "PROMPT_TUNING"),
    ],
)
def test_what_cannot_be_used_is_refused(make, options, cause, oracle):
    with pytest.raises(cp.InputError, match=cause):
        cp.load_model(make(oracle.model), **{"tokenizer": oracle.tokenizer} | options)
