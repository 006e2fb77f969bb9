"""Starting a run or resuming it, and writing the shards that its folder lacks."""

import json
import re
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from causalprobe.errors import InputError
from causalprobe.files.destination import Destination
from causalprobe.files.writing import atomic, exclusive, write_json
from causalprobe.progress import note, progress
from causalprobe.runs.folder import MANIFEST, RUN_VERSION, Manifest, Run, read_shard, whole_shards

if TYPE_CHECKING:
    from causalprobe.engine.language_model import LanguageModel

Shards = Mapping[int, Sequence]  # each one's items, by its index
Computed = Generator[tuple[int, bytes], None, None]  # each shard's index and content

SHARDS = 1000  # about the most that a run is cut into
_OF_ITEMS = ("items", "sentences", "labels", "held_out")  # the keys of an identity that they decide
_HASH = re.compile("[0-9a-f]{16,}")


@dataclass(frozen=True)
class RunWriter:
    run: Run
    identity: dict[str, Any]
    started: bool  # by an earlier command

    def start(self, description: dict[str, Any], *, rows: int, shard_rows: int) -> None:
        sizes = {"rows": rows, "shard_rows": shard_rows, "identity": self.identity}
        manifest = {"format_version": RUN_VERSION, "prompts": "as written", **description, **sizes}
        write_json(self.run.path / MANIFEST, manifest)

    def write_shard(self, index: int, content: bytes) -> None:
        with atomic(self.run.shard(index)) as scratch:
            scratch.write_bytes(content)

    def fill(self, items: Sequence, compute: Callable[[Shards], Computed]) -> None:
        """Write the missing shards. `compute` is not called if there are none."""
        rows_per_item = self.run.manifest["rows"] // len(items)
        size = self.run.manifest["shard_rows"] // rows_per_item
        shards = dict(enumerate(items[at : at + size] for at in range(0, len(items), size)))
        for index in whole_shards(self.run):
            try:
                read_shard(self.run.shard(index))
                del shards[index]
            except InputError:
                note(f"{self.run.shard(index)} is damaged, and will be sampled again.")
        if not shards:
            note("All samples are already there.")
            return
        rows = rows_per_item * sum(map(len, shards.values()))
        if self.started:
            note(f"Resuming with {rows:,} samples to go.")
        with closing(compute(shards)) as computed, progress("Sampling", rows) as advance:
            for index, content in computed:
                self.write_shard(index, content)
                advance(rows_per_item * len(shards[index]))


def _refuse_another(
    run: Run, identity: dict[str, Any], model: "LanguageModel | None", released_fault: str | None
) -> None:
    stored = run.manifest["identity"]
    if model is not None and stored.get("model"):
        if cause := model.identity.mismatch(str(stored["model"])):
            raise InputError(
                f"{run.path} holds a run of another model than {model.name} ({cause}); give "
                "another --out, or that model to resume it."
            )
        identity = identity | {"model": stored["model"]}  # perhaps a first version's fingerprint
    if stored.get("command") != identity.get("command"):
        raise InputError(f"{run.path} holds another command's run; give another --out.")
    for key in identity | stored:
        there, here = stored.get(key), identity.get(key)  # a setting at its default may have no key
        if there == here:
            continue
        if released_fault and key in _OF_ITEMS and "prompts" not in run.manifest:
            raise InputError(
                f"{run.path} was begun by an earlier release, which {released_fault}. "
                "Its results cannot be trusted, so it is not resumed; give another --out."
            )
        is_plain = isinstance(here, int | float | str) and not _HASH.fullmatch(str(here))
        detail = f"{key} is {there} there and {here} here" if is_plain and key in stored else key
        raise InputError(
            f"{run.path} holds a run with other settings ({detail}); "
            "give another --out, or the same settings to resume it."
        )


def run_to_resume(to: Destination, files: Sequence[str] = ()) -> Manifest | None:
    """The manifest of the folder's run; or None, if a new run and its `files` would destroy nothing.

    No `overwrite` replaces samples, which may have taken hours.
    """
    if to.folder.is_file():
        raise InputError(f"{to.folder} is a file, where a folder must go; give another --out.")
    has_samples = any((to.folder / "samples").glob("*.parquet"))
    try:
        return Run(to.folder).manifest
    except InputError:
        # Beside samples it is a run's manifest, and not a user's file of that name.
        if has_samples and (to.folder / MANIFEST).exists():
            raise
    if has_samples or (to.folder / "analysis.json").exists():
        raise InputError(
            f"{to.folder} holds samples or results from elsewhere; give another --out."
        )
    to.check([MANIFEST, *files])
    return None


@contextmanager
def resuming(
    to: Destination,
    identity: dict[str, Any],
    model: "LanguageModel | None",
    files: Sequence[str] = (),
    released_fault: str | None = None,
) -> Iterator[RunWriter]:
    """Hold the folder for the run with this `identity`, whether it is new or was begun before.

    `released_fault` is what the first release would have got wrong about its items.
    """
    run, identity = Run(to.folder), json.loads(json.dumps(identity, default=lambda x: x.tolist()))
    with exclusive(to.folder):
        if started := run_to_resume(to, files) is not None:
            _refuse_another(run, identity, model, released_fault)
        else:
            (to.folder / MANIFEST).unlink(missing_ok=True)  # a file that --overwrite gave up
        yield RunWriter(run, identity, started)
