"""Atomic writes: an output file is either complete or unchanged."""

import errno
import fcntl
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from g2tk.errors import Error

StrPath = str | os.PathLike[str]
_TEMPORARY_SUFFIX = ".partial"
_MAX_NAME_PREFIX_LENGTH = 50  # Characters. File names are limited to 255 bytes.
_LOCK_TIMEOUT_SECONDS = 60


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Yield a new temporary file that replaces `path`, with its permissions, once the block has succeeded.

    A pipe or a device is written directly.

    Raises:
        PermissionError: `path` is read-only.
        Error: The block failed because another output's pipe was closed.
    """
    path = Path(path)
    # /dev/stdout cannot be replaced even if it resolves to a regular file.
    if path.exists() and (not path.is_file() or str(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))):
        with path.open("ab") as stream:
            yield stream
        return
    check_writable(path)
    target = path.resolve()
    prefix = f".{target.name[:_MAX_NAME_PREFIX_LENGTH]}."
    temporary_path = target.with_name(f"{prefix}{os.urandom(6).hex()}{_TEMPORARY_SUFFIX}")
    _remove_stale_files(target.parent, prefix)
    try:
        with temporary_path.open("xb") as stream:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(stream, fcntl.LOCK_EX)
            _copy_permissions(target, stream.fileno())
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            temporary_path.replace(target)
    except BrokenPipeError:
        raise Error(f"{path} was not written, because the pipe of another output was closed") from None
    except OSError as error:
        if error.filename in (None, str(temporary_path)):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def check_writable(path: StrPath) -> None:
    """Raise PermissionError if `path` is a read-only file. Renaming over it would ignore its mode."""
    if os.path.isfile(path) and not (os.access(path, os.W_OK) and os.stat(path).st_mode & 0o222):
        raise PermissionError(errno.EACCES, "the file is read-only", str(path))


def _copy_permissions(source: Path, file_descriptor: int) -> None:
    with suppress(FileNotFoundError):
        status = source.stat()
        with suppress(OSError):  # Only root can change the owner, and only a member the group.
            os.fchown(file_descriptor, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
        with suppress(PermissionError):  # FAT has no modes.
            os.fchmod(file_descriptor, stat.S_IMODE(status.st_mode))


def _remove_stale_files(directory: Path, prefix: str) -> None:
    """Remove the temporary files of killed processes. A running process locks its file before it writes to it."""
    with suppress(OSError):
        for name in os.listdir(directory):
            if name.startswith(prefix) and name.endswith(_TEMPORARY_SUFFIX):
                with suppress(OSError):
                    _remove_if_unlocked(directory / name)


def _remove_if_unlocked(path: Path) -> None:
    status = path.lstat()
    if stat.S_ISREG(status.st_mode) and (status.st_size or time.time() - status.st_mtime > _LOCK_TIMEOUT_SECONDS):
        with path.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
            path.unlink()


def write_bytes(path: StrPath, data: bytes) -> None:
    """Write `data` to `path` atomically."""
    with atomic_write(path) as stream:
        stream.write(data)
