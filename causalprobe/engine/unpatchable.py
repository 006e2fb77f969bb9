"""Masked models that can be scored although no layer of theirs can be patched, such as BART."""

from functools import partial

from causalprobe.engine.loading import as_model

for_scoring = partial(as_model, patchable=False)
