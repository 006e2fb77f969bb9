"""What cannot be used is refused as it loads, with the cause."""

import shutil
import socket
import warnings

import huggingface_hub
import pytest
import tiny
import torch
import transformers
from oracle import unmodified

import causalprobe as cp
from causalprobe.engine import loading
from causalprobe.engine.block import PostNormBlock
from causalprobe.engine.devices import choose_device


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


def test_a_layer_that_no_module_puts_out_is_refused(tmp_path, monkeypatch):
    block = transformers.models.mpnet.modeling_mpnet.MPNetLayer
    call = block.__call__

    def doubled(*arguments, **options):
        output = call(*arguments, **options)
        return (2 * output[0],) if isinstance(output, tuple) else 2 * output

    monkeypatch.setattr(block, "__call__", doubled)
    with pytest.raises(cp.InputError, match="none of its modules puts out layer"):
        cp.load_model(tiny.save_model(tmp_path, "mpnet"))


def as_on_a_gpu(folder, monkeypatch):
    """Load with a GPU's choice of precision, and the CPU's arithmetic."""
    load = loading._load
    monkeypatch.setattr(loading, "choose_device", lambda _: torch.device("cuda"))
    monkeypatch.setattr(
        loading, "_load", lambda name, at, _, *rest: load(name, at, torch.device("cpu"), *rest)
    )
    return cp.load_model(folder)


def test_a_precision_that_is_too_coarse_is_flagged_or_left(tiny_folder, tmp_path, monkeypatch):
    assert not cp.load_model(tiny_folder, device="cpu", precision="float16").caution
    assert as_on_a_gpu(tiny_folder, monkeypatch).precision == "float16"
    monkeypatch.setattr("causalprobe.engine.language_model.COARSE", 1e-5)
    assert cp.load_model(tiny_folder).precision == "float32"
    design, probe = cp.Design(items=1, radii=1, draws=1), tiny.random_probe()
    run = cp.sample(tmp_path, design, model=tiny_folder, probe=probe, precision="float16")
    assert "is off by up to" in run.manifest["warnings"][0]


def test_float16_is_refused_or_left_where_a_model_cannot_run_in_it(tmp_path, capsys, monkeypatch):
    folder = tiny.save_model(tmp_path, "fnet")
    with pytest.raises(cp.InputError, match=r"not run in float16.*--precision float32"):
        cp.load_model(folder, device="cpu", precision="float16")
    model = as_on_a_gpu(folder, monkeypatch)
    assert model.precision == "float32" and "so it runs in float32" in capsys.readouterr().err


def test_a_config_that_alters_the_block_takes_the_general_path_and_says_so(tmp_path, capsys):
    assert not cp.load_model(tiny.save_model(tmp_path, is_decoder=True), device="cpu").encoder.fast
    assert "slower general path" in capsys.readouterr().err


@pytest.mark.parametrize("shortcut", ["first", "_finish_from_values", "last"])
def test_a_shortcut_that_goes_wrong_is_not_taken(shortcut, tiny_folder, monkeypatch):
    right = getattr(PostNormBlock, shortcut)
    monkeypatch.setattr(PostNormBlock, shortcut, lambda *arguments: 1.05 * right(*arguments))
    assert not cp.load_model(tiny_folder, device="cpu").encoder.fast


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
    assert loading.full_name("gpt2") == "openai-community/gpt2"
    (tmp_path / "gpt2" / "config.json").touch()
    assert loading.full_name("gpt2") == "gpt2"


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
