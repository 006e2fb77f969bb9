"""The one rule for writing: replace only what causalprobe wrote, and never the command's input.

A command writes into a hidden stage, and its files then move into place together. The folder's
ledger remembers them, so that a later command can tell them from a user's.
"""

import filecmp
import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from causalprobe.errors import InputError
from causalprobe.files.released import is_recognised
from causalprobe.files.writing import exclusive, sha256, write_json, write_text
from causalprobe.progress import note

LEDGER = ".causalprobe.json"
LEDGER_VERSION = 1
_STAGE, _READY = ".causalprobe-stage", ".causalprobe-ready"
_GONE = ".gone"  # an empty file with this ending stands for removing the one that it names

Inputs = Collection[str | os.PathLike[str] | None]


def _mark(path: Path) -> str:
    """A table is known by its header, so that one cut short is still ours; all else, whole."""
    if path.suffix != ".csv":
        return sha256(path)
    with path.open("rb") as file:
        return hashlib.sha256(file.readline(2**20).rstrip()).hexdigest()


def _ledger(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / LEDGER).read_bytes())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return {}  # which can only make us refuse more


def _files(folder: Path) -> list[str]:
    paths = filter(Path.is_file, folder.rglob("*"))
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _move_in(folder: Path) -> None:
    ready = folder / _READY
    for name in _files(ready):
        if name.endswith(_GONE):
            (folder / name.removesuffix(_GONE)).unlink(missing_ok=True)
            (ready / name).unlink()
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (ready / name).replace(folder / name)
    shutil.rmtree(ready, ignore_errors=True)


def settle(folder: Path) -> None:
    """Finish moving in the files of a command that was killed while it did so."""
    if (folder / _READY).is_dir():
        with exclusive(folder, "results"):
            _move_in(folder)


def discard(stage: Path, name: str) -> None:
    """Have the file `name` removed when the staged files move in, unless it is among them."""
    if not (stage / name).exists():
        write_text(stage / f"{name}{_GONE}", "")


@dataclass(frozen=True)
class Destination:
    folder: Path
    inputs: Inputs = ()
    overwrite: bool = False

    def _is_input(self, path: Path) -> bool:
        return any(x and Path(x).exists() and path.samefile(x) for x in self.inputs)

    def is_ours(self, name: str) -> bool:
        path = self.folder / name
        if not path.is_file() or self._is_input(path):
            return False
        known = _ledger(self.folder).get(name)
        return known == _mark(path) if known else is_recognised(self.folder, name)

    def check(self, names: Iterable[str]) -> None:
        """Call it before long work, so that a refusal costs nothing."""
        settle(self.folder)
        for name in names:
            path = self.folder / name
            if not path.exists():
                continue
            if self._is_input(path):
                raise InputError(f"{path} is this command's own input; give another --out.")
            if path.is_dir():
                raise InputError(f"{path} is a folder, where a file must go; give another --out.")
            if not (self.overwrite or self.is_ours(name)):
                fault = "is not causalprobe's"
                if name in _ledger(self.folder):
                    fault = "has changed since causalprobe wrote it"
                raise InputError(
                    f"{path} {fault}, and would be lost; give another --out, or --overwrite."
                )

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield an empty folder, whose files move here if the block ends without error."""
        stage = self.folder / _STAGE
        with exclusive(self.folder, "results"):
            _move_in(self.folder)
            shutil.rmtree(stage, ignore_errors=True)
            try:
                stage.mkdir()
                yield stage
                self._record(stage)
                stage.rename(self.folder / _READY)  # from here on, the new files count
            except InputError as error:
                raise InputError(str(error).replace(str(stage), str(self.folder))) from error
            finally:
                shutil.rmtree(stage, ignore_errors=True)
            try:
                _move_in(self.folder)
            except KeyboardInterrupt:
                _move_in(self.folder)
                raise

    def _record(self, stage: Path) -> None:
        names = _files(stage)
        written = [name for name in names if not name.endswith(_GONE)]
        self.check(written)
        kept = {n: mark for n, mark in _ledger(self.folder).items() if f"{n}{_GONE}" not in names}
        files = kept | {name: _mark(stage / name) for name in written}
        write_json(stage / LEDGER, {"format_version": LEDGER_VERSION, "files": files})


def set_aside(to: Destination, stage: Path, files: Iterable[str], why: str) -> None:
    """Have copies of some earlier results move in with the staged files, in a new subfolder."""
    name = next(x for n in count(1) if not (to.folder / (x := f"superseded-{n}")).exists())
    for file in files:
        (stage / name / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(to.folder / file, stage / name / file)
    note(f"The results in {to.folder} were {why}, and move to {name}.")


def keep_earlier(to: Destination, stage: Path, names: Iterable[str]) -> None:
    """Set aside those of these results that are there, unless the staged tables are the same."""
    earlier = [name for name in names if to.is_ours(name)]
    tables = [name for name in earlier if name.endswith(".csv")]
    same, _, _ = filecmp.cmpfiles(to.folder, stage, tables, shallow=False)
    if same != tables:
        set_aside(to, stage, earlier, "of other inputs or settings")


def optional_destination(
    out: str | os.PathLike[str] | None, files: Iterable[str], inputs: Inputs, overwrite: bool
) -> Destination | None:
    """The folder `out`, once it is known that `files` may be written there; None without one."""
    if out is None:
        return None
    to = Destination(Path(out), inputs, overwrite)
    to.check(files)
    return to
