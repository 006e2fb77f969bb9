"""What cannot be used is refused, with the cause."""

import pandas as pd
import peft
import pytest
import tiny
import transformers
from oracle import unmodified, unmodified_decoder
from patched import samples

import causalprobe as cp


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


@pytest.mark.parametrize("family", ["gpt2", "bert"])
def test_a_classifier_is_refused_by_its_unused_weights(family, tmp_path):
    tiny.save_model(tmp_path, family)
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path)
    classifier.save_pretrained(tmp_path)
    with pytest.raises(cp.InputError, match=r"unused, such as (score|classifier)\."):
        cp.load_model(tmp_path)


@pytest.mark.parametrize("family", ["llama", "bert"])
def test_a_config_with_too_few_layers_is_refused_even_for_scoring(family, tmp_path, edit_config):
    tiny.save_model(tmp_path, family)
    edit_config(tmp_path, num_hidden_layers=tiny.LAYERS - 1)
    with pytest.raises(cp.InputError, match=rf"unused, such as .*layers?\.{tiny.LAYERS - 1}\."):
        cp.evaluate(model=tmp_path, design=cp.Design(items=1))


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


def test_a_layer_that_lacks_a_vector_for_each_token_is_refused(tiny_folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)
    sizes = {"d_model": 16, "n_head": 2, "d_head": 8, "d_inner": 16, "vocab_size": len(tokenizer)}
    pooling = transformers.FunnelForMaskedLM(transformers.FunnelConfig(block_sizes=[2, 2], **sizes))
    with pytest.raises(cp.InputError, match="no known module that holds the residual stream"):
        cp.load_model(pooling, tokenizer=tokenizer)


def test_a_causal_head_on_a_model_that_sees_ahead_is_refused(tiny_folder, tmp_path):
    transformers.AutoModelForCausalLM.from_pretrained(tiny_folder).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny_folder).save_pretrained(tmp_path)
    with pytest.raises(cp.InputError, match="depend on later words"):
        cp.load_model(tmp_path, device="cpu")
