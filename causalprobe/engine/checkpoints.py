"""Reading a model's weights and tokenizer from a folder, the hub or the hub's cache."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from transformers.modeling_utils import load_state_dict
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_MASKED_LM_MAPPING_NAMES,
)

from causalprobe.engine.devices import is_out_of_memory
from causalprobe.engine.networks import check_tokenizer
from causalprobe.engine.precision import PRECISIONS
from causalprobe.errors import InputError, first_line
from causalprobe.progress import note

HUB_SECONDS = 10  # how long a cached model waits to hear of a newer commit
# What a checkpoint may hold beside the language model: heads that were trained along with it,
# the encoders of pictures and sound, and constants that older versions of transformers saved.
_HARMLESS = re.compile(
    r"(^|\.)(pooler|seq_relationship|sop_classifier|mtp"
    r"|vision_tower|vision_model|visual|audio_tower|multi_modal_projector)\."
    r"|\.(position_ids|inv_freq|masked_bias|causal_mask|(attn|attention)\.bias)$"
)
# The hub's oldest models have a short name and a full one; one spelling avoids a second download.
_OWNERS = {
    "bert-": "google-bert",
    "roberta-": "FacebookAI",
    "xlm-roberta-": "FacebookAI",
    "distilbert-": "distilbert",
    "distilgpt2": "distilbert",
    "gpt2": "openai-community",
}


def full_name(name: str | Path) -> str:
    name = str(name)
    # A folder of results is often named after its model, and must not stand in for it.
    if "/" in name or Path(name, "config.json").exists():
        return name
    return next((f"{owner}/{name}" for p, owner in _OWNERS.items() if name.startswith(p)), name)


def _cached_commit(name: str, revision: str | None) -> str | None:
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


def _is_causal(config: Any) -> bool:
    """Some families, BERT's among them, have both heads; the saved class then decides."""
    causal = MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(config.model_type)
    masked = MODEL_FOR_MASKED_LM_MAPPING_NAMES.get(config.model_type)
    return masked is None or (causal != masked and causal in (config.architectures or ()))


class Checkpoint:
    """A model's files. Its weights are read only when they are asked for."""

    def __init__(self, name: str | Path, revision: str | None) -> None:
        name = full_name(name)
        is_folder = Path(name).is_dir()
        if name.startswith((".", "/", "~")) and not is_folder:
            raise InputError(f"The model folder {name} does not exist.")
        if revision is not None and is_folder:
            raise InputError(f"{name} is a folder, and only a model on the hub has revisions.")
        is_cached = _cached_commit(name, revision) is not None
        self.name, self._revision, self._is_download = name, revision, not (is_cached or is_folder)
        self._source: dict[str, Any] = {
            "revision": revision,
            "local_files_only": is_cached and not _hub_answers(name, revision),
        }
        with self._reading():
            # transformers drops it without peft, and with peft reports nothing of the base's weights.
            if self._file("adapter_config.json"):
                raise InputError(
                    f"{name} holds an adapter (adapter_config.json). Merge it with peft's "
                    "`merge_and_unload` and save that in another folder, or load it with peft and "
                    "give it to `load_model(network, tokenizer=…)`."
                )
            self.config = self._open(transformers.AutoConfig)
            self.tokenizer = self._open(transformers.AutoTokenizer)
        self.commit, self.causal = _cached_commit(name, revision), _is_causal(self.config)

    def _open(self, auto: Any, **options: Any) -> Any:
        return auto.from_pretrained(self.name, trust_remote_code=False, **self._source, **options)

    def _file(self, name: str) -> str | None:
        return transformers.utils.cached_file(
            self.name,
            name,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
            **self._source,
        )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Quietly, but for a download's progress, and with one message for any failure."""
        logging = transformers.utils.logging
        verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        if not self._is_download:
            logging.disable_progress_bar()
        try:
            yield
        except Exception as error:  # the hub, the network and each weight format raise their own
            if isinstance(error, InputError) or is_out_of_memory(error):
                raise
            at = "" if self._revision is None else f" at revision {self._revision}"
            raise InputError(
                f"Cannot load {self.name}{at} as a language model from a folder or the Hugging "
                f"Face hub ({first_line(error)})."
            ) from error
        finally:
            logging.set_verbosity(verbosity)
            if had_bars:
                logging.enable_progress_bar()

    def _weight_files(self) -> list[str | None]:
        for name in ("model.safetensors", "pytorch_model.bin"):
            if whole := self._file(name):
                return [whole]
            if index := self._file(f"{name}.index.json"):
                shards = set(json.loads(Path(index).read_bytes())["weight_map"].values())
                return [self._file(shard) for shard in sorted(shards)]
        return []

    @cached_property
    def _weights(self) -> list[torch.Tensor]:
        """Their shapes and types alone."""
        with self._reading():
            files = [load_state_dict(file, map_location="meta") for file in self._weight_files()]
        return [x for file in files for name, x in file.items() if not _HARMLESS.search(name)]

    @property
    def precision(self) -> str:
        """The narrowest that holds every weight exactly. The config's `dtype` may say otherwise."""
        types = {x.dtype for x in self._weights if x.is_floating_point()}
        return next((x for x in PRECISIONS if types == {getattr(torch, x)}), "float32")

    def size(self, precision: str) -> int:
        """In bytes. Quantised weights keep their type."""
        width = getattr(torch, precision).itemsize
        return sum(
            x.numel() * (width if x.is_floating_point() else x.itemsize) for x in self._weights
        )

    def read(self, precision: str, placement: dict[str, Any], *, as_masked: bool = False) -> Any:
        """The transformers model, frozen."""
        causal = self.causal and not as_masked
        auto = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForMaskedLM
        with self._reading():
            network, report = self._open(
                auto,
                dtype=getattr(torch, precision),
                output_loading_info=True,
                adapter_kwargs=dict(self._source),  # or with peft it asks a silent hub for minutes
                **placement,
            )
        if unused := sorted(x for x in report["unexpected_keys"] if not _HARMLESS.search(x)):
            raise InputError(
                f"{self.name} has weights that a {type(network).__name__} with its config would "
                f"leave unused, such as {unused[0]} ({len(unused):,} in all). It is another kind "
                "of model, such as a classifier, or config.json does not describe it."
            )
        if report["missing_keys"]:
            head = "language-model" if causal else "masked-language-model"
            raise InputError(
                f"{self.name} lacks weights such as {min(report['missing_keys'])}, which would be "
                f"random: it needs its {head} head."
            )
        check_tokenizer(self.name, self.tokenizer, network.config, causal)
        for weight in network.parameters():
            if weight.is_cpu:  # mapped from its file it is not aligned, and multiplies more slowly
                weight.data = weight.data.clone()
        return network.eval().requires_grad_(False)
