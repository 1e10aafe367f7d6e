"""Write a file so that it appears whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO, Any


def atomic_write(path: str | os.PathLike[str]) -> AbstractContextManager[IO[bytes]]:
    """Open a hidden file beside ``path`` (or an fsspec URL) that replaces it on success."""
    import fsspec

    check_writable(path)
    return atomic_write_on(*fsspec.url_to_fs(os.fspath(path)))


@contextmanager
def atomic_write_on(filesystem: Any, target: str) -> Iterator[IO[bytes]]:
    """Do as `atomic_write` for a path of an fsspec file system."""
    local = "file" in filesystem.protocol
    if local:
        target = os.path.realpath(target)
    draft = f"{target[: target.rfind('/') + 1]}.windfirm-{secrets.token_hex(8)}.part"
    try:
        with filesystem.open(draft, "wb") as file:
            if local and os.path.exists(target):
                shutil.copymode(target, draft)
            yield file
            if local:
                file.flush()
                os.fsync(file.fileno())
        (os.replace if local else filesystem.mv)(draft, target)
    except BaseException:
        with suppress(OSError):
            filesystem.rm_file(draft)
        raise


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a local path that cannot be replaced, so that no work is done in vain."""
    import fsspec

    filesystem, target = fsspec.url_to_fs(os.fspath(path))
    if "file" not in filesystem.protocol:
        return
    if os.path.exists(target) and not os.path.isfile(target):
        raise OSError(f"cannot write {path}: it is a folder or a device; name a file")
    folder = os.path.dirname(os.path.realpath(target))
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"cannot write {path}: the folder {folder} does not exist")
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"cannot write {path}: the folder {folder} is read-only")
