"""Making a network ready to run, and measuring what its precision costs."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from causalprobe.engine.core import Engine
from causalprobe.engine.devices import input_device, is_out_of_memory
from causalprobe.engine.identity import Identity
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.networks import predicts_next
from causalprobe.engine.precision import precision_of, widened
from causalprobe.engine.trial import trial
from causalprobe.errors import InputError, first_line


class FailsInHalf(InputError):
    """The model cannot be run in the half precision that it has."""


def in_float32(name: str, identity: Identity, tokenizer: Any) -> Tensor:
    """The `trial` under plain hooks."""
    network, causal = identity.network, predicts_next(identity.network)
    try:
        engine = Engine(widened(network), causal=causal, name="it", only_hooks=True)
        return trial(LanguageModel(name, None, identity, tokenizer, engine, "float32"))
    except Exception as error:  # each architecture raises its own
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"{name}, a {network.config.model_type} model, cannot be run and intervened on "
            f"({first_line(error)})."
        ) from error


def runnable(
    name: str, revision: str | None, identity: Identity, tokenizer: Any, exact: Tensor
) -> LanguageModel:
    """`exact` is from `in_float32`."""
    network, precision = identity.network, precision_of(identity.network)

    def built() -> LanguageModel:
        engine = Engine(network, causal=predicts_next(network), name=name)
        return LanguageModel(name, revision, identity, tokenizer, engine, precision)

    if precision == "float32":
        return built()
    try:
        model = built()
        return replace(model, precision_error=(trial(model) - exact).abs().max().item())
    except Exception as error:  # each architecture raises its own
        raise FailsInHalf(
            f"{name} does not run in {precision} on {input_device(network)} ({first_line(error)})"
        ) from error
