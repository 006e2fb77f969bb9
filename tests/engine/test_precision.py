"""Which precision a model gets, and what it knows of its error."""

import pytest
import safetensors.torch
import tiny
import torch
from oracle import unmodified, unmodified_decoder

import causalprobe as cp
from causalprobe.engine import placing
from causalprobe.engine.passes import Logits, Passes


def as_on_a_gpu(folder, monkeypatch, **options):
    """Load with a GPU's choice of precision, and the CPU's arithmetic."""
    monkeypatch.setattr(placing, "choose_device", lambda _: torch.device("cuda"))
    monkeypatch.setattr(placing, "placement", lambda *_, **__: {"device_map": "cpu"})
    return cp.load_model(folder, **options)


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


@pytest.mark.parametrize("first_is_half", [False, True])
def test_the_precision_error_is_against_the_weights_and_not_the_config(
    first_is_half, tmp_path, edit_config
):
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


@pytest.mark.slow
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
