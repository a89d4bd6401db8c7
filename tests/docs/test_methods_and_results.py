"""The examples of the pages on methods, results and recipes give what those pages show."""

import json
import re

import pytest

import qprune
from tests.docs.pages import blocks, read

NUMBER = re.compile(r"\d+\.\d+")


@pytest.mark.parametrize("page", ["docs/methods.md", "docs/results.md"])
def test_each_example_prints_what_follows_it(page, clone, capsys):
    text, names = read(page), {}
    examples = list(zip(blocks(text, "python"), blocks(text, "text"), strict=True))
    assert examples
    for code, shown in examples:
        exec(code, names)
        printed = capsys.readouterr().out
        assert NUMBER.sub("#", printed) == NUMBER.sub("#", shown)
        real, rounded = ([float(n) for n in NUMBER.findall(own)] for own in (printed, shown))
        assert real == pytest.approx(rounded, rel=0.02)


def test_the_first_recipe_is_the_real_one_and_gives_the_worked_answer(clone):
    text = read("docs/recipes.md")
    shown = qprune.Recipe.load(json.loads(blocks(text, "json")[0]))
    real = qprune.select("examples/oof.csv", estimate=False).best.ensemble
    row = {"svm_rbf": [0.9], "logistic": [0.8], "qda": [0.6]}
    (answer,) = re.findall(r"logit\(0\.6\)\) = (0\.\d+)", text)
    for recipe in (shown, real):
        assert recipe.predict_proba(row)[0, 1] == pytest.approx(float(answer), abs=0.001)
