"""Start a fit in the background, and follow, cancel or resume it."""

import copy
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Any

from windfirm.runtime.checkpoint import Checkpoint
from windfirm.runtime.selection import active_client, job_client
from windfirm.runtime.watch import Progress, Watch, job_watch


class Job:
    """A fit that `submit` started. As the last line of a notebook cell, it shows a live bar."""

    def __init__(self, estimator: Any) -> None:
        self._name = type(estimator).__name__
        self._is_ours = any(c.__module__.startswith("windfirm.") for c in type(estimator).__mro__)
        self._watch = Watch()
        self._outcome: Future[Any] = Future()

    @property
    def progress(self) -> Progress:
        """The current `stage`, its `done` and `total` counts, and their `fraction`."""
        return self._watch.progress

    def done(self) -> bool:
        """Whether the fit has finished, failed or stopped after a cancel."""
        return self._outcome.done()

    def result(self, timeout: float | None = None) -> Any:
        """Wait for the fitted model.

        Raises the fit's own error, `concurrent.futures.CancelledError` after a cancel, or
        `TimeoutError` after `timeout` seconds, in which case the fit goes on.
        """
        return self._outcome.result(timeout)

    def cancel(self) -> bool:
        """Ask the fit to stop and free its workers. Returns False if it had already ended."""
        self._watch.cancelled = True
        return not self.done()

    def add_done_callback(self, callback: Callable[["Job"], Any]) -> None:
        """Call `callback(job)` when the fit ends in any way, or now if it has ended."""
        self._outcome.add_done_callback(lambda _: callback(self))

    def partial(self) -> Any:
        """Return a forest or bagged model of the members finished so far.

        It works while the fit runs, and after a cancel or an error.
        """
        if self.done() and self._outcome.exception() is None:
            return self.result()
        build = self._watch.partial
        if build is None or not self._is_ours:
            raise ValueError(
                f"this {self._name} has no partial model: only forests and bagging have one, "
                "once their first member has finished"
            )
        return build()

    def __repr__(self) -> str:
        stage, done, total = self.progress
        return f"<Job {self._name}: {stage}{f' {done}/{total}' if total else ''}>"

    def _ipython_display_(self) -> None:
        from windfirm.runtime.progress import notebook_bar

        redraw = notebook_bar(self.progress, f"{self._name}:")
        self._watch.listeners.append(redraw)
        self.add_done_callback(lambda job: redraw(job.progress))

    def _run(self, estimator: Any, inputs: dict[str, Any], checkpoint: Any, client: Any) -> None:
        job_client.set(client)
        job_watch.set(self._watch)
        try:
            if checkpoint is not None:
                from windfirm.jobs.identity import identify

                self._watch.checkpoint = Checkpoint(checkpoint, identify(estimator, inputs))
            estimator.fit(inputs.pop("X"), inputs.pop("y"), **inputs)
        except BaseException as error:
            ending = "cancelled" if isinstance(error, CancelledError) else "failed"
            self._watch.report(self.progress._replace(stage=ending))
            self._outcome.set_exception(error)
        else:
            self._watch.partial = None
            total = self.progress.total or 1
            self._watch.report(Progress("finished", total, total))
            self._outcome.set_result(estimator)


def submit(
    estimator: Any, X: Any, y: Any = None, *, checkpoint: Any = None, **fit_params: Any
) -> Job:
    """Fit a copy of `estimator` in the background, on the active cluster or on threads.

    Parameters
    ----------
    estimator : estimator
        It is left as it is; `Job.result` gives the fitted copy.
    X, y, **fit_params
        The arguments of its `fit`. They are not copied, so leave them unchanged until it ends.
    checkpoint : path or fsspec URL, optional
        A folder that keeps finished work as it arrives. The same call resumes from it, and gives
        the same model even with ``random_state=None``. It holds pickles: use only your own.

    Returns
    -------
    Job

    Examples
    --------
    >>> import windfirm as wf
    >>> job = wf.submit(wf.TheilSenRegressor(), [[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
    >>> job.result().coef_
    array([2.])
    """
    job = Job(estimator)
    if checkpoint is not None and not job._is_ours:
        raise ValueError(
            f"checkpoint works with windfirm's estimators, not with {type(estimator).__name__}, "
            "whose other steps may not repeat; transform the data first"
        )
    inputs = {"X": X, "y": y, **fit_params}
    arguments = copy.deepcopy(estimator), inputs, checkpoint, active_client()
    threading.Thread(target=job._run, args=arguments, name="windfirm-job", daemon=True).start()
    return job
