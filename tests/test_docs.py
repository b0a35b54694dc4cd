"""The manual's examples run, what it names exists, and its links lead somewhere."""

import doctest
import inspect
import re
import shlex
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import partwise
from partwise.cli import main
from partwise.cli.commands import SUMMARIES
from partwise.cli.frame import parse

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}
WITH_EXAMPLES = [page for page in PAGES if "```python" in TEXTS[page]]
DOCUMENTED = [name for name in partwise.__all__ if ">>>" in (getattr(partwise, name).__doc__ or "")]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", TEXTS[page], re.DOTALL | re.MULTILINE)


def commands(page):
    """The arguments of each `partwise` command in the page's shell examples."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("partwise ")]


def anchors(page):
    """What GitHub makes of the page's headings."""
    headings = re.findall(r"^#+ (.*)", TEXTS[page], re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the project."""
    found = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", TEXTS[page])
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=name_of)
def test_examples_run(page, tmp_path, monkeypatch):
    if "import torch" in TEXTS[page]:  # too large for the test extra to bring
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, name_of(page), "exec"), namespace)


@pytest.mark.parametrize("name", DOCUMENTED)
def test_docstring_examples_hold(name):
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(getattr(partwise, name)):
        runner.run(test)
    assert runner.tries and not runner.failures


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "docs/quick-start.md"], ids=name_of)
def test_first_commands_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name in ("measurements.csv", "new_measurements.csv"):
        np.savetxt(name, rng.random((20, 6)), delimiter=",")
    assert {main(arguments) for arguments in commands(page)} == {0}
    assert partwise.read("out/H.csv").values.shape == (4, 6)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=name_of)
def test_commands_parse(page):
    for arguments in commands(page):
        assert parse(arguments).run


def test_flags_in_the_text_exist(capsys):
    for command in SUMMARIES:
        with pytest.raises(SystemExit):
            main([command, "--help"])
    known = set(re.findall(r"--[\w-]+", capsys.readouterr().out)) | {"--host"}  # Dask's
    unknown = [
        f"{name_of(page)}: {flag}"
        for page in PAGES
        for code in re.findall(r"`((?:partwise |--)[^`\n]*)`", TEXTS[page])
        for flag in re.findall(r"--[\w-]+", code)
        if flag not in known
    ]
    assert unknown == []


def test_the_reference_has_every_public_name_with_its_first_arguments():
    cells = " ".join(re.findall(r"^\| (`.*?) \|", TEXTS[ROOT / "docs/python.md"], re.MULTILINE))
    listed = dict(re.findall(r"`([\w.]+)\(?([^`)]*)\)?`", cells))
    assert {name.split(".")[0] for name in listed} == set(partwise.__all__)
    for name, arguments in listed.items():
        found = attrgetter(name)(partwise)
        if arguments:
            first = arguments.split(", ")
            assert list(inspect.signature(found).parameters)[: len(first)] == first, name


def test_links_lead_to_files_and_headings():
    broken = [
        f"{name_of(page)}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_named_scripts_exist():
    paths = r"\b(?:benchmarks|scripts|tests)/[\w/.-]*\w"
    named = {path for text in TEXTS.values() for path in re.findall(paths, text)}
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {file for file, _ in links(ROOT / "README.md")}
