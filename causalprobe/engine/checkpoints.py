"""Reading a model's weights and tokenizer from a folder, the hub or the hub's cache."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_MASKED_LM_MAPPING_NAMES,
)

from causalprobe.errors import InputError, first_line
from causalprobe.progress import note

HUB_SECONDS = 10  # how long a cached model waits to hear of a newer commit


def cached_commit(name: str, revision: str | None) -> str | None:
    if Path(name).is_dir():
        return None
    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
    except ValueError:  # not a valid hub name
        return None
    return Path(config).parent.name if isinstance(config, str) else None


def _hub_answers(name: str, revision: str | None) -> bool:
    """Asked once here, since transformers retries each file for minutes and then gives up."""
    try:
        get_hf_file_metadata(
            hf_hub_url(name, "config.json", revision=revision), timeout=HUB_SECONDS
        )
    except Exception as error:  # the hub and each HTTP client raise their own
        note(f"The hub gives no answer for {name} ({first_line(error)}); using the cached copy.")
        return False
    return True


@contextmanager
def _quiet(*, bars: bool) -> Iterator[None]:
    logging = transformers.utils.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    if not bars:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def is_causal(config: Any) -> bool:
    """Some families, BERT's among them, have both heads; the saved class then decides."""
    causal = MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(config.model_type)
    masked = MODEL_FOR_MASKED_LM_MAPPING_NAMES.get(config.model_type)
    return masked is None or (causal != masked and causal in (config.architectures or ()))


def _check_tokenizer(name: str, tokenizer: Any, config: Any) -> None:
    if not tokenizer.is_fast:
        raise InputError(f"{name} needs a fast tokenizer.")
    if tokenizer.mask_token_id is None and not is_causal(config):
        raise InputError(f"{name} needs a fast tokenizer with a mask token.")
    vocabulary_size = config.get_text_config().vocab_size
    # Without its files, transformers makes up a tokenizer of little but special tokens.
    tokens = tokenizer.vocab_size
    if tokens < vocabulary_size / 10:
        raise InputError(
            f"{name} lacks its tokenizer's files: the tokenizer has {tokens:,} tokens and the "
            f"model {vocabulary_size:,}. Save it beside the weights with `save_pretrained`."
        )
    if tokens > vocabulary_size:
        raise InputError(
            f"{name} has another model's tokenizer: it has {tokens:,} tokens and the model only "
            f"{vocabulary_size:,}."
        )


def _read_network(name: str, source: dict[str, Any], widen: bool) -> tuple[Any, dict[str, Any]]:
    config = transformers.AutoConfig.from_pretrained(name, **source)
    if config.is_encoder_decoder:
        raise InputError(
            f"{name} is an encoder-decoder model, and only a single stack of layers can be studied."
        )
    options: dict[str, Any] = {"dtype": torch.float32 if widen else "auto"}
    if getattr(config, "attn_logit_softcapping", None):
        options["attn_implementation"] = "eager"  # the default leaves that cap out
    auto = transformers.AutoModelForCausalLM
    if not is_causal(config):
        auto = transformers.AutoModelForMaskedLM
    return auto.from_pretrained(name, output_loading_info=True, **options, **source)


def read_checkpoint(name: str, revision: str | None, *, widen: bool) -> tuple[Any, Any]:
    """The transformers model, frozen, in float32 if `widen` and else as stored, and its tokenizer."""
    is_folder = Path(name).is_dir()
    if name.startswith((".", "/", "~")) and not is_folder:
        raise InputError(f"The model folder {name} does not exist.")
    if revision is not None and is_folder:
        raise InputError(f"{name} is a folder, and only a model on the hub has revisions.")
    is_cached = cached_commit(name, revision) is not None
    source = {
        "revision": revision,
        "local_files_only": is_cached and not _hub_answers(name, revision),
        "trust_remote_code": False,
    }
    try:
        with _quiet(bars=not (is_cached or is_folder)):  # bars are for downloads
            model, report = _read_network(name, source, widen)
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, **source)
    except InputError:
        raise
    except Exception as error:  # the hub, the network and each weight format raise their own
        wanted = name if revision is None else f"{name} at revision {revision}"
        raise InputError(
            f"Cannot load {wanted} as a language model from a folder or the Hugging Face "
            f"hub ({first_line(error)})."
        ) from error
    if report["missing_keys"]:
        head = "language-model" if is_causal(model.config) else "masked-language-model"
        raise InputError(
            f"{name} lacks weights such as {min(report['missing_keys'])}, which would be random: "
            f"it needs its {head} head."
        )
    _check_tokenizer(name, tokenizer, model.config)
    return model.eval().requires_grad_(False), tokenizer
