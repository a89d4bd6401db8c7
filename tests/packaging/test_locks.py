"""The lock files agree with pyproject.toml and with each other."""

import tomllib
from importlib.metadata import requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
RUNTIME, DEV = PROJECT["dependencies"], PROJECT["optional-dependencies"]["dev"]


def pins(lock):
    """Every (name, version) in a lock. An index option or an address fails to parse here."""
    lines = [line for line in (ROOT / lock).read_text().splitlines() if not line.startswith("#")]
    found = set()
    for requirement in map(Requirement, lines):
        (pin,) = requirement.specifier
        assert pin.operator == "=="
        found.add((canonicalize_name(requirement.name), pin.version))
    return found


@pytest.mark.parametrize(
    ("lock", "wanted"), [("requirements.lock", RUNTIME), ("requirements-dev.lock", RUNTIME + DEV)]
)
def test_a_lock_pins_every_dependency(lock, wanted):
    pinned = pins(lock)
    for requirement in map(Requirement, wanted):
        versions = [v for name, v in pinned if name == canonicalize_name(requirement.name)]
        assert versions, f"{lock} lacks {requirement}: run scripts/lock"
        assert all(version in requirement.specifier for version in versions), requirement


def test_the_tests_run_on_the_versions_that_ship():
    assert pins("requirements.lock") <= pins("requirements-dev.lock")


def test_the_oldest_redis_that_we_allow_suits_kombu():
    ours = {requirement.name: requirement for requirement in map(Requirement, RUNTIME)}
    (needed,) = (r for r in map(Requirement, requires("kombu")) if r.name == "redis")
    (oldest,) = ours["redis"].specifier
    assert oldest.version in needed.specifier
    assert "redis" in ours["celery"].extras
