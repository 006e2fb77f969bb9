"""Every causal family against the unmodified model."""

import pytest
import tiny
import torch
import transformers
from oracle import hooked_next_logits, unmodified_decoder
from tokenizers import processors

import causalprobe as cp
from causalprobe.engine.attention import Branches, Trie
from causalprobe.engine.patch import Patch, Paused

GENERAL = ["opt", "bloom"]
TEXTS = [
    "The pilot near the kings often is old.",
    "The dog is here.",
    "The pilot near the kings often are old.",
    "The dog is",
    "A king in front of the pilots is tall.",
    "The dog is here.",
]


@pytest.fixture(scope="module", params=tiny.LEFT_TO_RIGHT)
def pair(request, tmp_path_factory):
    folder = tiny.save_model(tmp_path_factory.mktemp("model"), request.param)
    ours = cp.load_model(folder, device="cpu")
    assert ours.causal and ours.encoder.fast == (request.param not in GENERAL)
    return ours, unmodified_decoder(folder)


def close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=2e-4, rtol=1e-5)


@torch.no_grad()
def agree_on_clean_passes(ours, theirs, texts):
    sentences = [ours.encode(text).ids for text in texts]
    expected = [theirs(torch.tensor([ids]), output_hidden_states=True) for ids in sentences]
    layers = [0, 1, ours.layers]
    states, scores = dict(ours.hidden_states(sentences, layers)), dict(ours.log_probs(sentences))
    for index, (ids, output) in enumerate(zip(sentences, expected, strict=True)):
        for layer, state in zip(layers, states[index], strict=True):
            close(state, output.hidden_states[layer][0])
        following = output.logits[0].log_softmax(1)[range(len(ids) - 1), ids[1:]]
        close(scores[index][1:], following)
        assert scores[index][0].isnan()
    verbs = [7, 3, 2, 4, 7, 1][: len(texts)]  # the fourth is past its sentence's end
    for indices, logits in ours.predict(sentences, verbs, ours.vocabulary):
        close(logits, torch.stack([expected[i].logits[0, verbs[i] - 1] for i in indices]))


def agree_after_a_patch(ours, theirs, layer, positions, count):
    ids = ours.encode(TEXTS[0]).ids
    ((_, (hidden,)),) = ours.hidden_states([ids], [layer])
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(count, len(positions), ours.width, generator=generator)
    vectors = hidden[list(positions)] + noise * hidden[1:].std()
    paused = Paused(torch.tensor(ids), hidden, layer, 7)
    logits = ours.patch(paused, Patch(positions, vectors), ours.reader(range(300)))
    replacements = dict(zip(positions, vectors.unbind(1), strict=True))
    close(logits, hooked_next_logits(theirs, ids, layer, 7, replacements)[:, :300])
    untouched = hooked_next_logits(theirs, ids, layer, 7, {0: hidden[:1]})[:, :300]
    assert ((logits - untouched).abs().max() > 1e-3) == (min(positions) < 7)


@pytest.mark.parametrize("count", [1, len(TEXTS)])
def test_clean_passes_alone_and_in_a_batch_of_mixed_lengths(pair, count):
    agree_on_clean_passes(*pair, TEXTS[:count])


@pytest.mark.parametrize("positions", [(5,), (6,), (0, 4), (8, 2, 5), (7,)])
def test_a_patch_at_any_layer(pair, positions):
    for layer in range(tiny.LAYERS):
        agree_after_a_patch(*pair, layer, positions, count=1 if layer == 1 else 5)


def test_real_distilgpt2():
    ours = cp.load_model("distilgpt2", device="cpu")
    assert ours.encoder.fast and ours.start == (ours.tokenizer.eos_token_id,)
    theirs = unmodified_decoder(ours.name)
    agree_on_clean_passes(ours, theirs, TEXTS[:4])
    agree_after_a_patch(ours, theirs, 3, (5,), 3)


def test_real_pythia_keeps_the_fast_path_though_float32_is_coarse_for_it():
    assert cp.load_model("EleutherAI/pythia-70m", device="cpu").encoder.fast


@pytest.fixture(scope="module")
def gpt2_folder(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("gpt2"), "gpt2")


def test_scores_do_not_depend_on_the_batches(gpt2_folder):
    model = cp.load_model(gpt2_folder, device="cpu")
    sentences = [[], [0], *(model.encode(text).ids for text in TEXTS)]
    together = dict(model.log_probs(sentences))
    model.batch_tokens = 7
    apart = dict(model.log_probs(sentences))
    assert [len(together[index]) for index in range(len(sentences))] == list(map(len, sentences))
    torch.testing.assert_close(apart, together, atol=1e-4, rtol=0, equal_nan=True)


def test_one_start_token_is_added_unless_refused(pair):
    ours, _ = pair
    own = ours.tokenizer("The dog")["input_ids"]
    ids, offsets = ours.encode("The dog")
    assert ids == [0, *own[-2:]] and offsets[:2] == [(0, 0), (0, 3)]
    assert ours.start == (() if own[0] == 0 else (0,))


def test_no_start_token_and_no_end_token(gpt2_folder, model):
    bare = cp.load_model(gpt2_folder, device="cpu", start_token=False)
    ids = bare.tokenizer("The dog")["input_ids"]
    bare.tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="$A </s>", special_tokens=[("</s>", 2)]
    )
    assert bare.encode("The dog").ids == ids and bare.start == model.start == ()
    assert model.encode("The dog").ids == model.tokenizer("The dog")["input_ids"]


@pytest.mark.parametrize("rows", [Branches, Trie])
def test_a_shortcut_that_goes_wrong_is_not_taken(rows, gpt2_folder, monkeypatch, capsys):
    right = rows.attend
    monkeypatch.setattr(rows, "attend", lambda *arguments: 1.05 * right(*arguments))
    assert not cp.load_model(gpt2_folder, device="cpu").encoder.fast
    assert "slower general path" in capsys.readouterr().err


def test_a_causal_head_on_a_model_that_sees_ahead_is_refused(tiny_folder, tmp_path):
    transformers.AutoModelForCausalLM.from_pretrained(tiny_folder).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny_folder).save_pretrained(tmp_path)
    with pytest.raises(cp.InputError, match="depend on later words"):
        cp.load_model(tmp_path, device="cpu")


@pytest.mark.parametrize("family", ["bert", "gpt2", "llama", "opt"])
@pytest.mark.parametrize(
    ("stored", "precision"), [(torch.float32, "float16"), (torch.bfloat16, "bfloat16")]
)
def test_half_precision_holds_one_copy_and_knows_its_error(family, stored, precision, tmp_path):
    folder = tiny.save_model(tmp_path, family, dtype=stored)
    exact, half = (cp.load_model(folder, device="cpu", precision=p) for p in ("float32", precision))
    assert (half.fingerprint, half.encoder.fast) == (exact.fingerprint, exact.encoder.fast)
    assert {x.dtype for x in half.encoder.model.parameters()} == {getattr(torch, precision)}
    assert half.encoder.model.num_parameters() == exact.encoder.model.num_parameters()
    ids = [exact.encode(TEXTS[0]).ids]
    ((_, a),), ((_, b),) = (model.predict(ids, [7], range(64)) for model in (exact, half))
    error = (a.log_softmax(1) - b.log_softmax(1)).abs().max()
    assert exact.precision_error == 0 < half.precision_error / 10 < error < 3 * half.precision_error
