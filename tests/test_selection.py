"""How a result shows itself."""

import pytest

import qprune
from qprune.engine.findings import Finding
from qprune.engine.numerals import number
from qprune.formats.assembly.library import Reading
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.local import select_library
from qprune.spec import Spec
from tests.api.calls import binary
from tests.engine.run.test_verdict import DILUTING, one_far_ahead
from tests.libraries import make_library

NAME = "<b>[red]$\\x{$ :smile:\x1b[2J"
SHOWN = NAME.replace("\x1b", "\\x1b")


@pytest.fixture(scope="module")
def result():
    library = make_library("regression", models=3)
    models = dict(zip([NAME, "b", "c"], library.predictions, strict=True))
    return qprune.select(models, library.labels, include=[NAME])


def test_the_table_has_the_scores_and_shows_names_as_text(result):
    text = str(result)
    assert SHOWN in text
    assert "\x1b" not in text
    assert number(result.best.score) in text
    assert " ".join(text.split()).endswith(result.conclusion[-20:])


def test_a_name_is_no_markup_in_a_notebook(result):
    page = result._repr_html_()
    assert "<table>" in page
    assert "&lt;b&gt;[red]" in page
    assert "<b>" not in page


def test_the_plot_has_a_bar_for_each_member_and_a_name_is_no_formula(result, tmp_path):
    figure = result.plot(tmp_path / "result.svg")
    bars = figure.axes[1]
    weights = sorted(member.weight for member in result.best.ensemble.members)
    assert sorted(bar.get_width() for bar in bars.patches) == pytest.approx(weights)
    assert SHOWN in [label.get_text() for label in bars.get_yticklabels()]
    assert "<svg" in (tmp_path / "result.svg").read_text()
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_each_warning_is_shown_once_as_text(result):
    warned = result.model_copy(
        update={"findings": [Finding(code="any", message=m) for m in (NAME, "of the answer")]}
    )
    assert str(warned).count(f"Warning: {SHOWN}") == 1
    page = warned._repr_html_()
    assert page.count("Warning:") == str(warned).count("Warning:") == 2
    assert "<b>" not in page


def test_the_table_writes_a_large_score_as_the_conclusion_does():
    models = {"a": [123456.7, -123456.7]}
    result = qprune.select(models, [0.0, 0.0], task="regression", method="best_single")
    tables, _, _ = str(result).partition("One model alone")
    assert "123,457" in tables
    assert "123,457" in result.conclusion


def test_a_fallback_is_not_shown_as_an_ensemble():
    library = one_far_ahead()
    text = str(qprune.select(library.predictions, library.labels, **DILUTING))
    assert "this answer (best single)" in text
    assert "this ensemble" not in text


def test_a_doubt_about_new_rows_is_raised_as_a_warning(tmp_path):
    result = qprune.select({"a": [1.5, 2, 4], "b": [1, 2.5, 3]}, [1.2, 2, 3], method="all_models")
    (tmp_path / "a.csv").write_text("id,a\n1,1.5\n0,2.5\n")
    (tmp_path / "b.csv").write_text(",b\n0,2.5\n1,1.5\n")
    with pytest.warns(UserWarning, match="only numbers the file"):
        assert result.predict(tmp_path).tolist() == [1.5, 2.5]


def test_quantiles_show_their_coverage():
    reading = Reading(make_library("quantile"), Report(), Options())
    result = select_library(reading, Spec(method="best_single", estimate=True))
    shares = [coverage.share for coverage in result.estimate.coverage]
    assert f"{shares[0]:.3f}" in str(result).partition("held-out coverage")[2]
    assert list(result.plot().axes[2].lines[1].get_ydata()) == shares


def test_a_cascade_shows_its_table_and_says_what_each_row_ran():
    body = binary(rows=1000)
    predictions = body["predictions"]
    result = qprune.select(**body, method="cascade", metric="accuracy", max_cost=2, estimate=False)
    recipe = result.recipe()
    first = recipe.stages[0]
    for shown in (str(result), result._repr_html_()):
        for text in ("runs on", "100.0%", f"up to {first.rules[0].doubt:.3g}", "(worst "):
            assert text in shown
    assert result.ran(predictions) == recipe.ran(predictions)
    assert result.plot().axes[0].get_xlabel() == "mean cost of a row"
