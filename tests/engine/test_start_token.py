"""The token that starts a causal model's prompts."""

import pytest
import tiny
import torch
from oracle import unmodified_decoder
from tokenizers import processors

import causalprobe as cp


@pytest.fixture(scope="module")
def gpt2_folder(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("gpt2"), "gpt2")


@pytest.mark.parametrize("family", tiny.LEFT_TO_RIGHT)
def test_one_start_token_is_added_unless_refused(family, tmp_path):
    ours = cp.load_model(tiny.save_model(tmp_path, family), device="cpu")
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
