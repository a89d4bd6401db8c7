"""The tutorial, run as it is printed but for the server's address, in an empty folder."""

import re
import sys

import pytest
from threadpoolctl import threadpool_limits

from tests.docs.pages import BLOCK, blocks, read

TUTORIAL = read("docs/tutorial.md")
DECIMAL = re.compile(r"\d+\.\d+")


def steps():
    """Each Python block with the output that follows it, which is empty if the page shows none."""
    found = BLOCK.findall(TUTORIAL)
    for (language, code), (following, text) in zip(found, [*found[1:], ("", "")], strict=True):
        if language == "python":
            yield code, text if following == "text" else ""


def words(output):
    """Without the decimals, and without the layout that depends on their length."""
    return DECIMAL.sub("#", output).replace("─", "").split()


def decimals(output):
    return [float(number) for number in DECIMAL.findall(output)]


def test_each_step_prints_what_the_page_shows(url, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    names = {}
    for code, shown in steps():
        with threadpool_limits(1):
            exec(code.replace("http://localhost:8000", url), names)
        printed = capsys.readouterr().out
        assert words(printed) == words(shown)
        # Another processor rounds otherwise, and may break a tie between neighbours otherwise.
        assert decimals(printed) == pytest.approx(decimals(shown), rel=0.03, abs=0.005)

    assert names["project"].held is None
    assert names["project"].job_id in (tmp_path / "ensemble.py").read_text(encoding="utf-8")


def test_it_imports_only_what_comes_with_qprune():
    code = "".join(blocks(TUTORIAL, "python"))
    imported = set(re.findall(r"^\s*(?:from|import) (\w+)", code, re.MULTILINE))
    assert imported - sys.stdlib_module_names == {"numpy", "sklearn", "qprune"}
