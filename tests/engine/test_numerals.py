import pytest

from qprune.engine.numerals import number, number_pair


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.0755, "0.0755"),
        (29 / 32, "0.9063"),
        (-1234.56, "-1,235"),
        (31_114.2, "31,114"),
        (20_000, "20,000"),
        (-0.0, "0"),
        (0.000012345, "1.235e-5"),
        (3e20, "3e20"),
        (float("inf"), "inf"),
    ],
)
def test_a_number_has_four_digits_or_its_whole_part(value, text):
    assert number(value) == text


def test_a_pair_has_the_digits_that_tell_it_apart():
    assert number_pair(31_114.2, 31_114.4, "to") == "31,114.2 to 31,114.4"
    assert number_pair(1 / 3, 1 / 3, "to") == "0.3333 to 0.3333"
