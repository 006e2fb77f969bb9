"""Every family against the unmodified model."""

import pytest
import tiny
import torch
from oracle import hooked_logits, unmodified

import causalprobe as cp
from causalprobe.engine.patch import Patch, Paused

FAST = ["bert", "roberta", "xlm-roberta", "distilbert", "modernbert"]
TEXTS = [
    "The pilot near the kings is old.",
    "The dog is here.",
    "The king in front of the pilots is tall.",
    "The dog has joy.",
]


@pytest.fixture(scope="module", params=[*FAST, "electra", "albert", "longformer", "squeezebert"])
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
    for index, by_layer in states.items():
        for layer, state in zip(layers, by_layer, strict=True):
            close(state, expected.hidden_states[layer][index, : len(state)])
    verbs = [2, 3, 4, 2][: len(texts)]
    for indices, logits in ours.predict(sentences, verbs, range(300)):
        close(logits, expected.logits[indices, [verbs[i] for i in indices], :300])


def agree_after_an_intervention(ours, theirs, layer, count):
    ids = ours.tokenizer(TEXTS[0])["input_ids"]
    ((_, (hidden,)),) = ours.hidden_states([ids], [layer])
    vectors = hidden[5] + torch.randn(count, ours.width, generator=torch.Generator().manual_seed(0))
    logits = ours.resume(
        Paused(torch.tensor(ids), hidden, layer, 6), 5, vectors, ours.reader(range(300))
    )
    expected = hooked_logits(theirs, ids, layer, 6, {5: vectors})[:, :300]
    close(logits, expected)
    untouched = hooked_logits(theirs, ids, layer, 6, {5: hidden[5:6]})[:, :300]
    assert (expected - untouched).abs().max() > 1e-3


@pytest.mark.parametrize("count", [1, 4])
def test_clean_passes_alone_and_in_a_batch_of_mixed_lengths(pair, count):
    agree_on_mixed_lengths(*pair, TEXTS[:count], [0, 1, 3])


@pytest.mark.parametrize("layer", range(tiny.LAYERS))
@pytest.mark.parametrize("count", [1, 7])
def test_resuming_from_any_layer(pair, layer, count):
    agree_after_an_intervention(*pair, layer, count)


@pytest.mark.parametrize("in_numpy", [False, True])
def test_either_blas_serves_whatever_the_processor(in_numpy, model, tiny_folder, monkeypatch):
    monkeypatch.setattr("causalprobe.engine.products.NUMPY_IS_FASTER", in_numpy)
    agree_after_an_intervention(model, unmodified(tiny_folder), 1, 7)


@pytest.mark.parametrize("layer", range(tiny.LAYERS))
@pytest.mark.parametrize("positions", [(2, 5), (6, 3, 5)])
def test_a_patch_of_several_positions(pair, layer, positions):
    ours, theirs = pair
    ids = ours.tokenizer(TEXTS[0])["input_ids"]
    ((_, (hidden,)),) = ours.hidden_states([ids], [layer])
    noise = torch.randn(7, len(positions), ours.width, generator=torch.Generator().manual_seed(0))
    vectors = hidden[list(positions)] + noise
    paused = Paused(torch.tensor(ids), hidden, layer, 6)
    logits = ours.patch(paused, Patch(positions, vectors), ours.reader(range(300)))
    replacements = dict(zip(positions, vectors.unbind(1), strict=True))
    close(logits, hooked_logits(theirs, ids, layer, 6, replacements)[:, :300])
    for left_out in positions:
        fewer = {at: x for at, x in replacements.items() if at != left_out}
        assert (logits - hooked_logits(theirs, ids, layer, 6, fewer)[:, :300]).abs().max() > 1e-3


def test_patching_every_token_gives_the_donors_output(pair):
    ours, theirs = pair
    ids, donor = ours.tokenizer([TEXTS[1], TEXTS[3]])["input_ids"]
    states = {index: hidden for index, (hidden,) in ours.hidden_states([ids, donor], [1])}
    patch = Patch(tuple(range(len(ids))), states[1][None])
    logits = ours.patch(Paused(torch.tensor(ids), states[0], 1, 2), patch, ours.reader(range(300)))
    close(logits, theirs(input_ids=torch.tensor([donor])).logits[:, 2, :300])


@pytest.mark.slow
def test_each_tokenizer_yields_a_run(pair, tmp_path):
    design = cp.Design(templates="paper", items=1, radii=1, draws=1)  # it has all of their words
    samples = cp.sample(tmp_path, design, model=pair[0], probe=tiny.random_probe()).samples()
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


EXHAUSTED = {
    "gpu": torch.OutOfMemoryError(),
    "numpy": MemoryError(),
    "cpu": RuntimeError("DefaultCPUAllocator: can't allocate memory"),
}


def cramp(monkeypatch, model, method, most, error):
    """Make one kind of pass fail on more than `most` sentences. Returns the sizes that it tried."""
    run, sizes = getattr(model.encoder, method), []

    def cramped(*arguments):
        sizes.append(len(arguments[1].vectors if method == "resume" else arguments[0]))
        if sizes[-1] > most:
            raise error
        return run(*arguments)

    monkeypatch.setattr(model.encoder, method, cramped)
    return sizes


@pytest.mark.parametrize("where", EXHAUSTED)
@pytest.mark.parametrize("method", ["hidden_states", "features", "resume"])
def test_running_out_of_memory_halves_the_batch(tiny_folder, monkeypatch, method, where):
    ours, theirs = cp.load_model(tiny_folder, device="cpu"), unmodified(tiny_folder)
    sizes = cramp(monkeypatch, ours, method, 1, EXHAUSTED[where])
    if method == "resume":
        agree_after_an_intervention(ours, theirs, 1, 9)
    else:
        texts = [f"The {noun} is here." for noun in ("dog", "king", "pilot", "child")]
        agree_on_mixed_lengths(ours, theirs, texts, [1])
    assert sizes[0] > sizes[1] > sizes[-1] == 1


def test_halving_stops_at_one_sentence_and_hides_no_other_error(tiny_folder, monkeypatch):
    ours = cp.load_model(tiny_folder, device="cpu")
    sentences = ours.tokenizer([TEXTS[1]] * 4)["input_ids"]
    sizes = cramp(monkeypatch, ours, "features", 0, RuntimeError("shapes differ"))
    with pytest.raises(RuntimeError, match="shapes differ"):
        list(ours.predict(sentences, [2] * 4, [0]))
    assert sizes == [4]
    cramp(monkeypatch, ours, "hidden_states", 0, EXHAUSTED["gpu"])
    with pytest.raises(cp.InputError, match="out of memory on cpu with a single sentence"):
        list(ours.hidden_states(sentences, [1]))
