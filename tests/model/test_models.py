"""Every family against the unmodified model."""

import pytest
import tiny
import torch
import transformers
from oracle import hooked_logits, unmodified

import causalprobe as cp
from causalprobe.models.encoder import Paused

FAST = ["bert", "roberta", "xlm-roberta", "distilbert", "modernbert"]
TEXTS = [
    "The pilot near the kings is old.",
    "The dog is here.",
    "The king in front of the pilots is tall.",
    "The dog has joy.",
]


@pytest.fixture(scope="module", params=[*FAST, "electra", "albert"])
def pair(request, tmp_path_factory):
    folder = tiny.save_model(tmp_path_factory.mktemp("model"), request.param)
    ours = cp.load_model(folder, device="cpu")
    assert ours.encoder.fast == (request.param in FAST)
    return ours, unmodified(folder)


def close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


@torch.no_grad()
def agree_on_mixed_lengths(ours, theirs, texts, layers):
    batch = ours.tokenizer(texts, padding=True, return_tensors="pt")
    expected = theirs(
        input_ids=batch["input_ids"],
        attention_mask=batch["attention_mask"],
        output_hidden_states=True,
    )
    sentences = ours.tokenizer(texts)["input_ids"]
    states = dict(ours.hidden_states(sentences, layers))
    assert len(states) == len(texts)
    for index, found in states.items():
        for layer, state in zip(layers, found, strict=True):
            close(state, expected.hidden_states[layer][index, : len(state)])
    verbs = [2, 3, 4, 2][: len(texts)]
    for indices, logits in ours.predict(sentences, verbs, range(300)):
        close(logits, expected.logits[indices, [verbs[i] for i in indices], :300])


def agree_after_an_intervention(ours, theirs, layer, count):
    ids = ours.tokenizer(TEXTS[0])["input_ids"]
    ((_, (hidden,)),) = ours.hidden_states([ids], [layer])
    vectors = hidden[5] + torch.randn(count, ours.width, generator=torch.Generator().manual_seed(0))
    found = ours.resume(
        Paused(torch.tensor(ids), hidden, layer, 6), 5, vectors, ours.reader(range(300))
    )
    expected = hooked_logits(theirs, ids, layer, 6, {5: vectors})[:, :300]
    close(found, expected)
    untouched = hooked_logits(theirs, ids, layer, 6, {5: hidden[5:6]})[:, :300]
    assert (expected - untouched).abs().max() > 1e-3


@pytest.mark.parametrize("count", [1, 4])
def test_clean_passes_alone_and_in_a_batch_of_mixed_lengths(pair, count):
    agree_on_mixed_lengths(*pair, TEXTS[:count], [0, 1, 3])


@pytest.mark.parametrize("layer", range(tiny.LAYERS))
@pytest.mark.parametrize("count", [1, 7])
def test_resuming_from_any_layer(pair, layer, count):
    agree_after_an_intervention(*pair, layer, count)


def test_each_tokenizer_yields_a_run(pair, tmp_path):
    samples = cp.sample(
        tmp_path, cp.Design(items=1, radii=1, draws=1), model=pair[0], probe=tiny.random_probe()
    ).samples()
    assert samples["dataset"].nunique() == 6 and samples["prob"].between(0, 1).all()
    assert samples["text"].str.contains(pair[0].tokenizer.mask_token, regex=False).all()
    assert (tmp_path / "dropped.csv").read_text() == "dataset,item,reason\n"


def test_real_roberta():
    ours, theirs = (
        cp.load_model("roberta-base", device="cpu"),
        unmodified("FacebookAI/roberta-base"),
    )
    agree_on_mixed_lengths(ours, theirs, TEXTS, [7])
    agree_after_an_intervention(ours, theirs, 7, 12)


def test_a_half_precision_checkpoint_is_widened(tmp_path):
    folder = tiny.save_model(tmp_path, dtype=torch.bfloat16)
    agree_after_an_intervention(cp.load_model(folder, device="cpu"), unmodified(folder), 1, 3)


def test_a_config_that_alters_the_block_takes_the_general_path_and_says_so(
    tiny_folder, tmp_path, capsys
):
    transformers.AutoModelForMaskedLM.from_pretrained(tiny_folder, is_decoder=True).save_pretrained(
        tmp_path
    )
    transformers.AutoTokenizer.from_pretrained(tiny_folder).save_pretrained(tmp_path)
    assert not cp.load_model(tmp_path, device="cpu").encoder.fast
    assert "slower general path" in capsys.readouterr().err


def test_a_model_without_its_head_is_refused(tiny_folder, tmp_path):
    unmodified(tiny_folder).base_model.save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny_folder).save_pretrained(tmp_path)
    with pytest.raises(cp.InputError, match="masked-language-model head"):
        cp.load_model(tmp_path)


def test_running_out_of_memory_halves_the_batch(tiny_folder, monkeypatch):
    ours = cp.load_model(tiny_folder, device="cpu")
    resume = ours.encoder.resume

    def cramped(paused, position, vectors):
        if len(vectors) > 5:
            raise torch.OutOfMemoryError
        return resume(paused, position, vectors)

    monkeypatch.setattr(ours.encoder, "resume", cramped)
    agree_after_an_intervention(ours, unmodified(tiny_folder), 1, 40)
