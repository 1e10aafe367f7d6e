"""Write docs/api.md from the docstrings."""

import inspect
from pathlib import Path

import windfirm as wf

HEAD = """# API reference

Built from the docstrings by `python docs/build_api.py`. Estimators also have scikit-learn's
`get_params`, `set_params` and `score`.
"""


def signature(function):
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters))


def members(kind):
    """Yield the public methods and properties that windfirm itself defines."""
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        function = getattr(member, "fget", None) or getattr(kind, name, None)
        ours = inspect.isfunction(function) and function.__module__.startswith("windfirm")
        if ours and not name.startswith(("_", "set_")):
            yield name + ("" if isinstance(member, property) else signature(function)), function


def entry(name, value):
    parts = [name + ("" if value is wf.Job else signature(value)), inspect.getdoc(value)]
    if inspect.isclass(value):
        for title, function in members(value):
            text = (inspect.getdoc(function) or "").replace("\n", "\n    ").replace("    \n", "\n")
            parts.append(f".{title}\n    {text}".rstrip())
    return f"\n## {name}\n\n```text\n" + "\n\n".join(parts) + "\n```\n"


def build():
    names = {name: getattr(wf, name) for name in wf.__all__}
    names |= {f"plot.{name}": getattr(wf.plot, name) for name in wf.plot.__all__}
    return HEAD + "".join(entry(name, value) for name, value in names.items())


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(build())
