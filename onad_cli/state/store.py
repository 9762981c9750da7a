"""The state file of a command: reading it, and writing it as its only writer."""

import fcntl
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from onad_cli.config.load import Request
from onad_cli.core.errors import BusyError, OnadError, UsageError
from onad_cli.files.atomic import replace_file, sibling
from onad_cli.files.journal import Journal
from onad_cli.state import document
from onad_cli.state.background import BackgroundSave
from onad_cli.state.model import Model
from onad_cli.state.pieces import Skeleton

_POLL_SECONDS = 0.05


def read_skeleton(path: str | Path) -> Skeleton:
    with Path(path).open("rb", buffering=1 << 20) as file:
        return Skeleton.read(file)


def read_model(path: str | Path, allow_export: bool = False) -> Model:
    """Without the lock: a save replaces the file in one step, so a reader sees a whole one."""
    try:
        text = read_skeleton(path)
    except FileNotFoundError:
        raise OnadError(f"no state file {path}: `onad fit` or `onad run` makes one") from None
    return document.load(text, str(path), allow_export)


class Store:
    """Holds the lock, a separate file that the system releases when its holder dies."""

    def __init__(self, path: str | Path, wait: float = 0.0) -> None:
        self.name = str(path)
        self.path = Path(os.path.realpath(path))
        self.checksum = ""
        """The checksum of the state on disk."""
        self._wait = wait
        self._background: BackgroundSave | None = None
        self._lock_path = sibling(self.path, ".lock")

    def __enter__(self) -> Self:
        if self.path.exists() and not self.path.is_file():
            raise OnadError(f"cannot keep state in {self.name}: it is not a file")
        deadline = time.monotonic() + self._wait
        try:
            while not self._try_lock():
                if time.monotonic() >= deadline:
                    raise BusyError(f"{self.name} is in use by {self._holder()}; see --wait")
                time.sleep(_POLL_SECONDS)
        except OSError as error:
            raise OnadError(f"cannot write the state {self.name}: {error.strerror}") from None
        writable = [self.path.parent, *([self.path] if self.path.exists() else [])]
        if not all(os.access(path, os.W_OK) for path in writable):
            self.__exit__()
            raise OnadError(f"cannot write the state {self.name}: it is read-only; see --frozen")
        self.path.with_name(f".{self.path.name}.tmp").unlink(missing_ok=True)
        return self

    def _try_lock(self) -> bool:
        while True:
            self._lock = os.open(self._lock_path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # The holder before us removes the file as it leaves; a lock on that one is void.
                if os.path.samestat(os.fstat(self._lock), self._lock_path.stat()):
                    break
            except BlockingIOError:
                os.close(self._lock)
                return False
            except FileNotFoundError:
                pass
            os.close(self._lock)
        since = time.strftime("%Y-%m-%d %H:%M:%S")
        holder = (
            f"pid {os.getpid()} on {os.uname().nodename} ({Path(sys.argv[0]).name}, since {since})"
        )
        os.ftruncate(self._lock, 0)
        os.write(self._lock, holder.encode(errors="replace"))
        return True

    def _holder(self) -> str:
        try:
            return self._lock_path.read_text(errors="replace")[:200] or "another run"
        except FileNotFoundError:
            return "another run"

    def __exit__(self, *exception: object) -> None:
        self._cancel()
        self._lock_path.unlink(missing_ok=True)
        os.close(self._lock)

    def load(self) -> Model | None:
        """None if there is no state yet. An empty file, as from `mktemp`, counts as none."""
        if not (self.path.exists() and self.path.stat().st_size):
            return None
        text = read_skeleton(self.path)
        self.checksum, model = text.digest, document.load(text, self.name)
        # Format 1 gave cursors no time. That of the file is one which no pure migration can know.
        saved_at = self.path.stat().st_mtime_ns
        model.cursors = [
            replace(each, modified=saved_at) if each.head_size and not each.modified else each
            for each in model.cursors
        ]
        return model

    def refuse_to_replace(self) -> None:
        if self.path.exists() and self.path.stat().st_size:
            raise UsageError(f"{self.name} already exists: use --force to replace it")

    def save(self, model: Model) -> None:
        self._cancel()
        pieces = list(document.saved(model))
        if (checksum := document.checksum_of(pieces[-1])) != self.checksum:
            replace_file(self.path, pieces)
            self.checksum = checksum

    def begin_save(self, model: Model) -> None:
        """Save it as it is now, in the background. `finish_save` must be called from then on."""
        try:
            self._background = self._background or BackgroundSave(model, self.path)
        except OSError:
            self.save(model)

    def finish_save(self, model: Model) -> bool:
        """Whether the state on disk has just been replaced."""
        if not self._background or (checksum := self._background.outcome()) is None:
            return False
        self._background, self.checksum = None, checksum
        if not checksum:
            # What went wrong there will be named here.
            self.save(model)
        return True

    def _cancel(self) -> None:
        if self._background:
            self._background.cancel()
            self._background = None


def read_only_model(state: str | None, request: Request) -> Model:
    """A saved model, which is neither locked nor written, or a new one."""
    if state is None:
        return Model.new(request)
    model = read_model(state)
    model.agree(request)
    return model


def open_model(
    stack: ExitStack,
    state: str | None,
    request: Request,
    frozen: bool,
    wait: float,
    adapt: bool = False,
) -> tuple[Model, Store | None]:
    """The model and, if it is to learn and be saved, its store, locked while `stack` is open."""
    if frozen or not state:
        return read_only_model(state, request), None
    store = stack.enter_context(Store(state, wait))
    if model := store.load():
        model.agree(request, adapt)
    return model or Model.new(request), store


@contextmanager
def edited_model(path: str, wait: float) -> Iterator[Model]:
    """An existing model, under its lock. It is saved unless an error ends the edit."""
    with Store(path, wait) as store:
        model = store.load() or read_model(path)
        left = Journal(store.path).read(model.counters.progress, store.checksum)
        if left.plan and any(left.marks.values()):
            way = "run it again first, so that it can finish its output"
            raise OnadError(f"the last run on {path} was killed: {way}")
        yield model
        store.save(model)
