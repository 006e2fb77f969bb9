"""Starting a run or resuming it, and writing the shards that its folder lacks."""

import json
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from causalprobe.errors import InputError
from causalprobe.files.destination import Destination
from causalprobe.files.writing import atomic, exclusive, write_json
from causalprobe.progress import note, progress
from causalprobe.runs.folder import MANIFEST, RUN_VERSION, Manifest, Run, read_shard

if TYPE_CHECKING:
    from causalprobe.engine.language_model import LanguageModel

Shards = Mapping[int, Sequence]  # each one's items, by its index
Advance = Callable[[int], None]  # is told of rows as they are done
Compute = Callable[[Shards, Advance], Generator[tuple[int, bytes], None, None]]

SHARDS = 1000  # about the most that a run is cut into
_OF_ITEMS = ("items", "sentences", "labels", "held_out")  # the keys of an identity that they decide


def _is_intact(shard: Path) -> bool:
    """Whether every page reads and matches its checksum, which its footer alone cannot tell."""
    try:
        read_shard(shard)
    except (OSError, ValueError, pa.ArrowException):
        return False
    return True


class RunWriter:
    def __init__(
        self,
        path: Path,
        identity: dict[str, Any],
        model: "LanguageModel | None" = None,
        released_fault: str | None = None,
    ) -> None:
        self.run = Run(path)
        self.identity = json.loads(json.dumps(identity))
        self.started = self.run._exists()
        if self.started:
            if model is not None:
                self._refuse_other_model(model)
            self._refuse_other_settings(released_fault)

    def _refuse_other_model(self, model: "LanguageModel") -> None:
        if not (stored := self.run.manifest["identity"].get("model")):
            return
        if cause := model.identity.mismatch(str(stored)):
            raise InputError(
                f"{self.run.path} holds a run of another model than {model.name} ({cause}); give "
                "another --out, or that model to resume it."
            )
        self.identity["model"] = stored  # which may be a fingerprint of the first version

    def _refuse_other_settings(self, released_fault: str | None) -> None:
        stored = self.run.manifest["identity"]
        if stored.get("command") != self.identity.get("command"):
            raise InputError(f"{self.run.path} holds another command's run; give another --out.")
        for key in self.identity | stored:
            value = self.identity.get(key)  # a setting at its default may have no key
            if stored.get(key) != value:
                if released_fault and key in _OF_ITEMS and "prompts" not in self.run.manifest:
                    raise InputError(
                        f"{self.run.path} was begun by an earlier release, which {released_fault}. "
                        "Its results cannot be trusted, so it is not resumed; give another --out."
                    )
                hashed = key in ("probe", "sentences", "verbs", "labels") or key not in stored
                shown = not hashed and not isinstance(value, list | dict | None)
                detail = f"{key} is {stored[key]} there and {value} here" if shown else key
                raise InputError(
                    f"{self.run.path} holds a run with other settings ({detail}); "
                    "give another --out, or the same settings to resume it."
                )

    def start(self, description: dict[str, Any], *, rows: int, shard_rows: int) -> None:
        sizes = {"rows": rows, "shard_rows": shard_rows, "identity": self.identity}
        manifest = {"format_version": RUN_VERSION, "prompts": "as written", **description, **sizes}
        write_json(self.run.path / MANIFEST, manifest)

    def missing(self) -> list[int]:
        """The shards still to write: absent, cut short, or damaged inside."""
        damaged = [i for i, shard in self.run._whole_shards().items() if not _is_intact(shard)]
        for index in damaged:
            note(f"{self.run.shard(index)} is damaged, and will be sampled again.")
        return sorted([*self.run._missing(), *damaged])

    def write_shard(self, index: int, content: bytes) -> None:
        with atomic(self.run.shard(index)) as scratch:
            scratch.write_bytes(content)

    def fill(self, items: Sequence, prepare: Callable[[int], Compute]) -> None:
        """Write the missing shards. `prepare` is told their rows, and is not called if there are none."""
        manifest = self.run.manifest
        rows_per_item = manifest["rows"] // len(items)
        size = manifest["shard_rows"] // rows_per_item
        shards = {index: items[index * size : (index + 1) * size] for index in self.missing()}
        if not shards:
            note("All samples are already there.")
            return
        rows = rows_per_item * sum(map(len, shards.values()))
        if self.started:
            note(f"Resuming with {rows:,} samples to go.")
        compute = prepare(rows)
        with progress("Sampling", rows) as advance, closing(compute(shards, advance)) as computed:
            for index, content in computed:
                self.write_shard(index, content)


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
    with exclusive(to.folder):
        if run_to_resume(to, files) is None:
            (to.folder / MANIFEST).unlink(missing_ok=True)  # a file that --overwrite gave up
        yield RunWriter(to.folder, identity, model, released_fault)
