"""What loading adds to a causal model's prompts, and what it refuses."""

import pytest
import tiny
import torch
import transformers
from tokenizers import processors

import causalprobe as cp
from causalprobe.engine.passes import Logits, Passes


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
    assert (half.fingerprint, half.engine.rung(16)) == (exact.fingerprint, "branches")
    assert {x.dtype for x in half.network.parameters()} == {getattr(torch, precision)}
    assert half.network.num_parameters() == exact.network.num_parameters()
    ids = exact.encode("The pilot near the kings often is old.").ids
    passes = Passes([ids], reads=[Logits([0], exact.reads_at(7), range(64))])
    (a,), (b,) = (model.engine.run(passes) for model in (exact, half))
    error = (a.log_softmax(1) - b.log_softmax(1)).abs().max()
    assert exact.precision_error == 0 < half.precision_error / 10 < error < 3 * half.precision_error
