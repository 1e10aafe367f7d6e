"""Start or join a Dask cluster, safely by default."""

import inspect
import os
import pkgutil
import re
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import dask
import yaml
from distributed import Client, LocalCluster, Security
from distributed.deploy import Cluster

_ANY_LOOPBACK_PORT = "127.0.0.1:0"
# Dask's own setting makes glibc map fresh pages for every array over 128 kB, which slows kernels
# with scratch arrays. Blocks of data must stay above the new limit, or spilling frees nothing.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": 1 << 20, "MALLOC_TRIM_THRESHOLD_": 1 << 26}
# Dask's default of a second leaves workers idle at the end of a fit.
_STEALING = {"distributed.scheduler.work-stealing-interval": "100ms"}
_WITHOUT_DASHBOARD = {
    # Dask always opens an HTTP port, which has no key; this leaves nothing behind it.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # These samples are for the dashboard, and take a twentieth of a core in each process.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.disk": False,
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.tick.interval": "500ms",
}
_FILE_KEYS = ("class", "arguments", "scale", "adapt", "tls")


class OwningClient(Client):
    """A client that closes what was started for it, and itself if it cannot connect."""

    started: ExitStack | None = None

    def start(self, **options: Any) -> None:
        try:
            super().start(**options)
        except BaseException:
            # Left to the garbage collector, it may close in the thread that the next client
            # waits for, and both then need the same lock.
            self.close()
            raise

    def close(self, *arguments: Any, **options: Any) -> Any:
        started, self.started = self.started, None
        try:
            return super().close(*arguments, **options)
        finally:
            if started:
                started.close()


def connect(target: Any = None, *, dashboard: bool = False, **options: Any) -> Any:
    """Start or join a Dask cluster, and make it the place where fits run.

    What this function starts uses mutual TLS with fresh keys. Leaving the `with` block, or calling
    `close()`, closes that and nothing else.

    Parameters
    ----------
    target : str, path, Dask cluster or None
        ``"local"`` starts a LocalCluster on loopback. So does None, unless Dask's configuration
        has a ``scheduler-address``. An address, a scheduler file or a cluster object is joined.
        A YAML file names a cluster ``class`` to start, its ``arguments``, and optionally how to
        ``scale`` or ``adapt`` it.
    dashboard : bool
        Whether a cluster that is started serves Dask's dashboard, on loopback.
    **options
        Arguments of the cluster that is started, such as ``n_workers``, or else of the
        ``Client`` that joins, such as ``security``.

    Returns
    -------
    distributed.Client

    Examples
    --------
    >>> import windfirm as wf
    >>> with wf.connect(n_workers=2, processes=False) as client:
    ...     client.scheduler.address.startswith("tls://127.0.0.1")
    True
    """
    if target is None:
        target = dask.config.get("scheduler-address", None) or "local"
    if not isinstance(target, str | os.PathLike):
        return OwningClient(target, **options)
    target = os.fspath(target)
    if target == "local":
        return _start(LocalCluster, options, {}, dashboard)
    if re.fullmatch(r"\w+://.+|[^/\\]+:\d+", target):
        return OwningClient(target, **options)
    if not os.path.isfile(target):
        raise FileNotFoundError(
            f"{target!r} is not 'local', a scheduler's address such as tls://host:8786, "
            "or an existing scheduler file or YAML file"
        )
    # A scheduler file is JSON, which YAML includes.
    settings = _read_settings(target)
    if "address" in settings:
        return OwningClient(settings["address"], **options)
    arguments = (settings.get("arguments") or {}) | options
    return _start(_cluster_class(target, settings["class"]), arguments, settings, dashboard)


def _read_settings(path: str) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(Path(path).read_bytes())
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is neither a scheduler file nor YAML: {error}") from error
    if not isinstance(settings, dict) or not {"address", "class"} & settings.keys():
        raise ValueError(f"{path} names neither a scheduler's 'address' nor a cluster 'class'")
    if "class" in settings and (unknown := settings.keys() - set(_FILE_KEYS)):
        raise ValueError(
            f"{path} has the unknown key {min(map(str, unknown))!r}; the keys are "
            f"{', '.join(_FILE_KEYS)}, and the class's own go under 'arguments'"
        )
    return settings


def _cluster_class(path: str, name: Any) -> type:
    try:
        found = pkgutil.resolve_name(str(name))
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(
            f"{path} names the class {name!r}, which is not installed: {error}"
        ) from error
    if not (isinstance(found, type) and issubclass(found, Cluster)):
        raise ValueError(f"{path} names {name!r}, which is not a Dask cluster class")
    return found


def _start(kind: type, arguments: dict[str, Any], settings: dict[str, Any], dashboard: bool) -> Any:
    with ExitStack() as started:
        key = "distributed.nanny.pre-spawn-environ"
        started.enter_context(dask.config.set({key: dask.config.get(key) | _ALLOCATOR}))
        started.enter_context(
            dask.config.set(_STEALING | ({} if dashboard else _WITHOUT_DASHBOARD))
        )
        if settings.get("tls", True):
            if "security" not in inspect.signature(kind).parameters:
                raise ValueError(
                    f"{kind.__name__} takes no 'security' argument, so it would run without TLS; "
                    "start it yourself and join it, or write 'tls: false' on a network you trust"
                )
            arguments = {"security": True} | arguments
        arguments = _with_safe_defaults(kind, arguments, dashboard, started)
        cluster = started.enter_context(kind(**arguments))
        for method in ("scale", "adapt"):
            if (size := settings.get(method)) is not None:
                resize = getattr(cluster, method)
                resize(**size) if isinstance(size, dict) else resize(size)
        client = OwningClient(cluster, direct_to_workers=isinstance(cluster, LocalCluster))
        client.started = started.pop_all()
        return client


def _with_safe_defaults(
    kind: type, arguments: dict[str, Any], dashboard: bool, started: ExitStack
) -> dict[str, Any]:
    arguments = dict(arguments)
    scheduler = {"dashboard": dashboard, "dashboard_address": _ANY_LOOPBACK_PORT}
    if issubclass(kind, LocalCluster):
        arguments.setdefault("dashboard_address", _ANY_LOOPBACK_PORT)
        arguments["scheduler_kwargs"] = {"dashboard": dashboard} | arguments.get(
            "scheduler_kwargs", {}
        )
    elif hasattr(kind, "job_cls"):
        _secure_job_queue(kind, arguments, scheduler, started)
    return arguments


def _secure_job_queue(
    kind: Any, arguments: dict[str, Any], scheduler: dict[str, Any], started: ExitStack
) -> None:
    queue = arguments.get("config_name") or kind.job_cls.default_config_name()

    def setting(name: str) -> Any:
        return dask.config.get(f"jobqueue.{queue}.{name}", None, override_with=arguments.get(name))

    arguments["scheduler_options"] = scheduler | (setting("scheduler_options") or {})
    quiet = ["--no-dashboard", "--dashboard-address", _ANY_LOOPBACK_PORT]
    arguments["worker_extra_args"] = quiet + (setting("worker_extra_args") or [])
    security = arguments.get("security")
    if security is True:
        # Where the compute nodes can read it, in a folder of the owner's alone.
        parent = Path(os.path.expandvars(setting("shared_temp_directory") or "~")).expanduser()
        folder = tempfile.TemporaryDirectory(prefix=".windfirm-keys-", dir=parent)
        security = _write_keys(Path(started.enter_context(folder)))
    arguments["security"] = security or None  # dask-jobqueue takes False for a request of TLS.


def _write_keys(folder: Path) -> Any:
    fresh = Security.temporary()
    files: dict[str, str] = {}
    for kind, text in [("cert", fresh.tls_worker_cert), ("key", fresh.tls_worker_key)]:
        (folder / kind).touch(0o600)
        (folder / kind).write_text(text)
        files |= {f"tls_{r}_{kind}": str(folder / kind) for r in ("client", "scheduler", "worker")}
    return Security(require_encryption=True, tls_ca_file=str(folder / "cert"), **files)
