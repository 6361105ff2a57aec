"""Writing results safely."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeGuard

from selecttta.errors import InputError

PathLike = str | os.PathLike[str]


def _is_path(given: object) -> TypeGuard[PathLike]:
    return isinstance(given, str | os.PathLike) and os.path.exists(given)


def check_writable(path: PathLike, inputs: Iterable[object] = ()) -> Path:
    """Refuse an output path before any work is spent on it. Of `inputs`, those that name files count."""
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: its folder does not exist")
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    for each in inputs if target.exists() else ():
        if _is_path(each) and target.samefile(each):
            raise InputError(f"cannot write {path}: it is the input {each}; choose another name")
    return target


@contextmanager
def replacing(path: PathLike, *, like: object = None) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that replaces `path` only if the block succeeds.

    An old file keeps its permissions. A new one is open to no more people than `like`, its source.
    """
    target = check_writable(path)
    temporary = target.with_name(f".{os.urandom(16).hex()}{Path(path).suffix}")
    kept = target.stat().st_mode & 0o777 if target.exists() else None
    allowed = os.stat(like).st_mode if _is_path(like) else 0o666
    try:
        temporary.touch(0o600 if kept is not None else 0o600 | allowed & 0o666)
        yield temporary
        if kept is not None:
            temporary.chmod(kept)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def locked(name: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a name against other processes."""
    from filelock import FileLock

    lock = FileLock(f"{name}.lock", timeout=-1 if wait else 0)
    try:
        lock.acquire()
    except TimeoutError:
        raise InputError(f"another run is writing {name}") from None
    try:
        yield
    finally:
        with suppress(OSError):  # While it is held, so that a waiter sees that its file is gone.
            os.unlink(lock.lock_file)
        lock.release()
