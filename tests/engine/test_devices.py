"""Where a model goes, with simulated GPUs."""

import shutil
import warnings

import pandas as pd
import pytest
import tiny
import torch
import transformers
from patched import samples

import causalprobe as cp
from causalprobe.engine import devices, placing
from causalprobe.engine.devices import choose_device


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
