"""A wheel works with nothing of the checkout."""

import os
import subprocess
import sys
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests import deployments

ROOT = Path(__file__).parents[2]
PACKAGES = ("qprune", "qprune_worker", "qprune_migrations")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True)
    (path,) = folder.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    """The bin folder of a new venv that has only the wheel and the runtime lock's packages."""
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install"]
    subprocess.run([*pip, "--no-deps", "--no-index", wheel], check=True)
    # Links need no network, and leave out the development tools, which could hide a missing
    # dependency, and the editable install, which points at the checkout.
    (site,) = folder.glob("lib/*/site-packages")
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    for pin in (Requirement(line) for line in lines if not line.startswith("#")):
        if pin.marker is None or pin.marker.evaluate():
            package = metadata.distribution(pin.name)
            for name in {file.parts[0] for file in package.files}:
                if not (site / name).exists():
                    (site / name).symlink_to(package.locate_file(name))
    return folder / "bin"


def test_the_wheel_holds_the_migrations_and_no_package_with_a_generic_name(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    source = ROOT / "migrations"
    revisions = {path.relative_to(source).as_posix() for path in source.glob("*/versions/*.py")}

    assert revisions
    assert revisions | {"qprune_migrations/env.py", "qprune/py.typed"} <= names
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == set(PACKAGES)


@pytest.mark.parametrize("servers", [(), ("postgres", "redis")], ids=["embedded", "distributed"])
def test_an_installed_wheel_migrates_and_answers_the_readmes_request(
    programs, servers, request, tmp_path, monkeypatch
):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    for package in PACKAGES:
        show = [programs / "python", "-c", f"import {package}; print({package}.__file__)"]
        origin = Path(os.fsdecode(subprocess.check_output(show, cwd=tmp_path).strip()))
        assert origin.resolve().is_relative_to(programs.parent.resolve())

    monkeypatch.setattr(deployments, "QPRUNE", [programs / "qprune"])
    deploy = deployments.distributed if servers else deployments.embedded
    with deploy(tmp_path, *map(request.getfixturevalue, servers)) as client:
        sample = {"predictions": ("oof.csv", (ROOT / "examples" / "oof.csv").read_bytes())}
        job = client.post("/v1/jobs", params={"wait": 30}, files=sample).json()
        while job["status"] in ("queued", "running"):
            job = client.get(f"/v1/jobs/{job['id']}", params={"wait": 30}).json()
        assert job["status"] == "succeeded", job
        result = client.get(f"/v1/jobs/{job['id']}/result").json()
        assert [client.get(path).status_code for path in ("/", "/assets/plotly.min.js")] == [
            200
        ] * 2

    assert result["baselines"]["all_models"]["size"] == 18
    assert job["best"]["ensemble"]["classes"] == ["benign", "malignant"]
    assert 1 <= job["best"]["ensemble"]["size"] < 18
