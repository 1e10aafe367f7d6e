"""Keep a job's finished work in a folder, so that the same call can resume from it."""

import hashlib
import json
import pickle
from typing import Any

import fsspec

from windfirm import __version__
from windfirm.atomic import atomic_write_on

_MANIFEST = "windfirm-checkpoint.json"
_DIGEST_BYTES = hashlib.sha256().digest_size


class Checkpoint:
    """Numbered results of named stages, under a path or an fsspec URL.

    `identity` maps what defines the fit, such as its data and parameters, to a text each.
    """

    def __init__(self, folder: Any, identity: dict[str, str]) -> None:
        self._files, self._root = fsspec.url_to_fs(str(folder).rstrip("/"))
        identity = {"windfirm version": __version__, **identity}
        manifest = f"{self._root}/{_MANIFEST}"
        if not self._files.exists(manifest):
            self._make_folder()
            self._put(manifest, json.dumps(identity, indent=1).encode())
        kept = json.loads(self._files.cat_file(manifest))
        if different := [name for name in kept | identity if kept.get(name) != identity.get(name)]:
            raise ValueError(
                f"the checkpoint in {folder} is of another fit: it differs in "
                f"{', '.join(different)}; use another folder, or delete this one to start afresh"
            )

    def kept(self, stage: str) -> frozenset[int]:
        """The numbers of the results that `stage` has left."""
        self._files.invalidate_cache()
        paths = self._files.find(self._folder_of(stage))
        return frozenset(int(name) for path in paths if (name := path.rpartition("/")[2]).isdigit())

    def read(self, stage: str, index: int) -> Any:
        """Return one result."""
        path = f"{self._folder_of(stage)}/{index}"
        content = memoryview(self._files.cat_file(path))
        if hashlib.sha256(content[_DIGEST_BYTES:]).digest() != content[:_DIGEST_BYTES]:
            raise ValueError(f"the checkpoint file {path} is damaged; delete it to redo that part")
        return pickle.loads(content[_DIGEST_BYTES:])

    def write(self, stage: str, index: int, result: Any) -> None:
        """Keep one result."""
        import cloudpickle

        content = cloudpickle.dumps(result)
        self._files.makedirs(self._folder_of(stage), exist_ok=True)
        self._put(f"{self._folder_of(stage)}/{index}", hashlib.sha256(content).digest() + content)

    def _make_folder(self) -> None:
        if not self._files.exists(self._root):
            self._files.makedirs(self._root, exist_ok=True)
            if hasattr(self._files, "chmod"):
                # Results are pickles of the user's data: nobody else may read or replace them.
                self._files.chmod(self._root, 0o700)

    def _put(self, path: str, content: bytes) -> None:
        with atomic_write_on(self._files, path) as file:
            file.write(content)

    def _folder_of(self, stage: str) -> str:
        return f"{self._root}/{hashlib.sha256(stage.encode()).hexdigest()[:16]}"
