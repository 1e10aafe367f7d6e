"""Run the examples, the manual's code and the docstrings' examples."""

import doctest
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import windfirm as wf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("deploy/*/*.md"))]
# This one takes files, and runs with the ranking tests.
EXAMPLES = sorted(set(ROOT.glob("examples/*.py")) - {ROOT / "examples" / "learning_to_rank.py"})


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


def run_script(script, folder):
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_prints_or_draws(example, tmp_path):
    assert run_script(example, tmp_path) or list(tmp_path.glob("*.png"))


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if code_of(p)], ids=lambda path: path.stem)
def test_a_pages_code_runs(page, tmp_path):
    (tmp_path / "page.py").write_text(code_of(page))
    run_script("page.py", tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_pages_links_lead_somewhere(page):
    text = re.sub(r"^```.*?^```|`.*?`", "", page.read_text(), flags=re.M | re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", wf.__all__)
def test_a_docstrings_example_holds(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = []
    for example in doctest.DocTestFinder().find(getattr(wf, name), name, globs={}):
        runner.run(example, out=report.append)
    assert not runner.failures, "".join(report)


def test_the_api_reference_matches_the_docstrings():
    build = runpy.run_path(str(ROOT / "docs" / "build_api.py"))["build"]
    assert (ROOT / "docs" / "api.md").read_text() == build(), "run python docs/build_api.py"
