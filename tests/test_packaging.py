"""What users install, with its declared dependencies alone, does the main job away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
RESIDUAL = """
import sys, mpmath, symjac as sj
from pathlib import Path
from symjac.symbols import m, z
assert Path(sj.__file__).is_relative_to(sys.prefix) and Path(sj.__file__).with_name("py.typed").exists()
net = sj.Network("relu", depth=3, weight_var=2)
equation = net.derive().equation
with mpmath.workdps(60):
    value = net.spectrum().mgf("1/100", digits=50)
    print(float(abs((equation.lhs - equation.rhs).subs({z: mpmath.mpf(1) / 100, m: value}))))
"""


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(source):
    run(sys.executable, "-m", "build", "--wheel", cwd=source)
    return next(source.glob("dist/*.whl"))


def repository(source):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], [*identity, "commit", "-m", "Snapshot"]):
        run("git", *step, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, repository])
def test_an_install_runs_the_main_job(package, tmp_path):
    source = tmp_path / "source"  # a copy, so that building leaves nothing in the checkout
    shutil.copytree(ROOT / "symjac", source / "symjac", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    venv.create(tmp_path / "venv", with_pip=True)
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    run(scripts / "python", "-m", "pip", "install", "--no-compile", package(source), cwd=tmp_path)
    shutil.rmtree(source, ignore_errors=True)

    assert float(run(scripts / "python", "-c", RESIDUAL, cwd=tmp_path)) < 1e-45
    derivation = run(scripts / "symjac", "derive", "relu", "--depth=3", "--weight-var=2", cwd=tmp_path)
    assert "S-transform" in derivation
    options = ["--pdf=2", "--digits=30", "--format=json", "--plot=law.png"]
    (row,) = json.loads(run(scripts / "symjac", "spectrum", "linear", *options, cwd=tmp_path))["rows"]
    assert row["value"] == "0.159154943091895335768883763373"  # Marchenko-Pastur at 2 is 1/(2π)
    assert (tmp_path / "law.png").stat().st_size > 1000
