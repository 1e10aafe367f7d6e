"""What a benchmark case is made of.

def ours(data):                        # runs in a process of its own; this part is not timed
    model = wf.EarthRegressor()
    return Trial(lambda: model.fit(data["X"], data["y"]),
                 lambda fitted: fitted.score(data["X_test"], data["y_test"]))

CASES = [Case("earth fit 10,000 x 20", partial(friedman, 10_000), "R²",
              ours, {"R earth": RScript("earth.R", "2")}, {"fastest": 15})]
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Data = dict[str, Any]


@dataclass
class Trial:
    """The timed call, and the accuracy of what it returns."""

    run: Callable[[], Any]
    score: Callable[[Any], float]
    # Loads libraries and kernels. Without it, a first `run` of under 5 s is the warm-up.
    warm_up: Callable[[], Any] | None = None
    # Bytes of the result. Where windfirm and a peer both give it, their ratio is reported.
    size: Callable[[Any], int] | None = None


class RScript:
    """A script in `benchmarks/r` and its arguments.

    It runs after `benchmarks/r/prelude.R`, which gives it `load_array(name)`, `arguments` and
    `measure(run, score)`.
    """

    def __init__(self, script: str, *arguments: object) -> None:
        self.script = script
        self.arguments = [str(argument) for argument in arguments]


Contender = Callable[[Data], Trial] | RScript


@dataclass
class Case:
    """One workload. `targets` maps a peer, or "fastest", to the speed ratio to reach."""

    name: str
    data: Callable[[], Data]  # Called once; may raise FileNotFoundError to be skipped.
    metric: str
    ours: Callable[[Data], Trial]
    peers: dict[str, Contender] = field(default_factory=dict)
    targets: dict[str, float] = field(default_factory=dict)
    long: bool = False  # Runs only with --long.
