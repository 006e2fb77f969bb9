"""What the local and the cluster code need of any kind of run."""

from typing import Any, Protocol

import pyarrow as pa

from causalprobe.engine.language_model import LanguageModel


class AnySampler(Protocol):
    model: LanguageModel

    def __call__(self, work: Any, /) -> pa.Table:
        """The rows for one part of a shard: an item, or a few that are run together."""


class AnyJob(Protocol):
    def sampler(self, model: LanguageModel) -> AnySampler: ...
