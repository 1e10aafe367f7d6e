"""The models by their command-line names, and their parameters from the command line."""

import ast
import difflib
import os
from collections.abc import Mapping, Sequence
from typing import Any

import windfirm

MODELS = {
    "theil-sen": "TheilSen",
    "earth": "Earth",
    "random-forest": "RandomForest",
    "extra-trees": "ExtraTrees",
}
_WORDS = {"true": True, "false": False, "none": None, "null": None}


def parameters_as_set(arguments: Sequence[str], takes_value: Mapping[str, bool]) -> list[str]:
    """Rewrite ``--max-degree 2`` as ``--set max_degree=2``; alone, such an option means true."""
    rest, rewritten = list(arguments), []
    while rest and rest[0] != "--":
        argument = rest.pop(0)
        name, equals, value = argument.partition("=")
        if name in takes_value or not name.startswith("--"):
            rewritten.append(argument)
            if takes_value.get(argument) and rest:
                rewritten.append(rest.pop(0))
            continue
        if not equals:
            value = rest.pop(0) if rest and _is_value(rest[0]) else "true"
        rewritten += ["--set", f"{name[2:]}={value}"]
    return rewritten + rest


def make_estimator(model: str, task: str, settings: Sequence[str]) -> Any:
    """Build the estimator for a task, with ``NAME=VALUE`` settings."""
    if model == "theil-sen" and task == "classify":
        raise ValueError("theil-sen only regresses; to classify, use earth or a forest")
    kind = "Classifier" if task == "classify" else "Regressor"
    estimator = getattr(windfirm, MODELS[model] + kind)()
    known = list(estimator.get_params())
    parameters: dict[str, Any] = {"random_state": 0} if "random_state" in known else {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals:
            raise ValueError(f"--set takes NAME=VALUE; got {setting!r}")
        name = name.replace("-", "_")
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            raise ValueError(
                f"{name!r} is neither an option of fit nor a parameter of {model}"
                + (f"; did you mean {close[0]!r}?" if close else ".")
                + f" Its parameters are {', '.join(known)}"
            )
        parameters[name] = _value(value)
    return estimator.set_params(**parameters)


def _is_value(argument: str) -> bool:
    """Tell a parameter's value from what may follow a bare one: an option, MODEL or DATA."""
    is_data = "://" in argument or (os.path.exists(argument) and not argument.isdigit())
    return not (argument.startswith("--") or argument in MODELS or is_data)


def _value(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
