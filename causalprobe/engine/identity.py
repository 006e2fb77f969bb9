"""Whether a stored run, probe or subspace was made with the model at hand."""

from dataclasses import dataclass, field
from typing import Any

from causalprobe.engine.fingerprint import HOOKED, PARTS, VERSION
from causalprobe.progress import note


@dataclass(eq=False)
class Identity:
    network: Any  # transformers' model, which its user may edit between calls
    fingerprint: str  # taken before its precision was lowered
    first_fingerprint: str | None = None
    is_checkpoint: bool = False  # read by name and not edited since, so that a worker can read it
    held: str | None = None  # as it lay in memory when the user got it; None within one call
    _is_warned: bool = field(default=False, init=False)

    @property
    def fingerprints(self) -> list[str]:
        """Those by which a cache may know it, the newest first."""
        return [x for x in (self.fingerprint, self.first_fingerprint) if x]

    def mismatch(self, stored: str) -> str | None:
        """What tells it from the model with the `stored` fingerprint; None if it is that model.

        A shipped probe's stops before the tokenizer, whose description changes with transformers.
        """
        version, *theirs = stored.split("-")
        if not theirs:
            return self._first_mismatch(stored)
        if version != VERSION:
            return "a newer causalprobe took its fingerprint"
        ours = self.fingerprint.split("-")[1:]
        parts = [part for part, a, b in zip(PARTS, ours, theirs, strict=False) if a != b]
        if parts and HOOKED in stored + self.fingerprint:
            return "a model with hooks or functions of your own is never taken for the same twice"
        return f"they differ in their {' and '.join(parts)}" if parts else None

    def _first_mismatch(self, stored: str) -> str | None:
        if not self.is_checkpoint:
            return (
                "its older fingerprint misses edits, and so holds only for a model loaded by name"
            )
        if self.first_fingerprint is None:
            return "an earlier causalprobe numbered this model's layers one off"
        if stored != self.first_fingerprint:
            return "they differ in their weights"
        self.warn_of_first_version()
        return None

    def warn_of_first_version(self) -> None:
        if not self._is_warned:
            self._is_warned = True
            note(
                "A file from an earlier causalprobe matches this model by a sample of its weights. "
                "If the checkpoint is an edited copy of the one that made the file, do not use it."
            )
