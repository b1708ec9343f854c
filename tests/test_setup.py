"""How `make` sets up a fresh machine, with stand-ins for Python, pip and uv that log each call."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# It answers a version check as Python 3.MINOR would, and fails any call that matches $FAILING.
PYTHON = """#!/bin/sh
if [ "$1" = -c ]; then exec {real} -ISc "import sys; sys.version_info = (3, {minor}); $2"; fi
echo "call: 3.{minor} $*"
echo "$*" >>"$CALLS"
if echo "$*" | grep -qE -e "$FAILING"; then exit 1; fi
if [ "$2" = venv ]; then
  rm -rf .venv && mkdir -p .venv/bin && cp "$0" .venv/bin/python && cp "$0" .venv/bin/jailbreak
fi
"""


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


class Machine:
    def __init__(self, folder):
        self.clone, self.bin = folder / "a clone", folder / "bin"
        shutil.copytree(ROOT / ".ci", self.clone / ".ci")
        for name in ("Makefile", "pyproject.toml"):
            shutil.copy(ROOT / name, self.clone)
        self.has(system="Linux", gpu=False)
        self.python(self.bin / "python3", 12)
        for name in "make bash sed grep seq dirname rm mkdir cp touch".split():  # noqa: SIM905
            (self.bin / name).symlink_to(shutil.which(name) or pytest.skip(f"{name} is missing"))

    def has(self, system, gpu):
        script(self.bin / "uname", f"#!/bin/sh\necho {system}")
        script(self.bin / "nvidia-smi", f"#!/bin/sh\nexit {int(not gpu)}")

    def python(self, path, minor):
        script(path, PYTHON.format(real=sys.executable, minor=minor))

    def make(self, target="demo", failing="--no-index"):
        """Whether it worked, and all that it printed. `calls` has the stand-ins' arguments."""
        log = self.bin / "calls"
        log.write_text("")
        done = subprocess.run(
            ["make", target],
            cwd=self.clone,
            env={"PATH": str(self.bin), "FAILING": failing, "CALLS": str(log)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.calls = log.read_text()
        return done.returncode == 0, done.stdout


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_with_no_gpu_the_demo_says_what_it_downloads_and_takes_the_cpu_build(machine):
    worked, said = machine.make()
    assert worked and "arena" in machine.calls
    assert said.index("About to download") < said.index("CPU build") < said.index("install")
    assert "--torch-backend cpu --no-deps torch==" in machine.calls
    assert "CUDA" not in said

    assert machine.make()[0]
    assert "install" not in machine.calls


def test_a_torch_on_disk_needs_no_other_source(machine):
    assert machine.make(failing="nothing")[0]
    assert "uv" not in machine.calls


@pytest.mark.parametrize("gpu", [True, False])
def test_cuda_is_announced_before_it_is_downloaded(machine, gpu):
    machine.has(system="Linux", gpu=gpu)
    worked, said = machine.make(failing="--no-index|--torch-backend")
    assert worked
    assert said.index("CUDA (about 3 GB)") < said.index("install --no-deps torch==")
    assert ("uv" in machine.calls) != gpu


def test_a_machine_without_the_pinned_torch_gets_another(machine):
    machine.has(system="Darwin", gpu=False)
    worked, said = machine.make(failing="torch==")
    assert worked and "another release" in said and "CUDA" not in said
    assert "install --editable .[train]\n" in machine.calls


@pytest.mark.parametrize("minor", [10, 15])
def test_an_unfit_python_is_named_and_its_venv_is_replaced(machine, minor):
    machine.python(machine.bin / "python3", minor)
    machine.python(machine.clone / ".venv/bin/python", minor)
    worked, said = machine.make()
    assert not worked and "needs Python 3.11 to 3.14" in said and not machine.calls

    machine.python(machine.bin / "python3.13", 13)
    worked, said = machine.make()
    assert worked and "call: 3.13 arena" in said


@pytest.mark.parametrize(("failing", "remade"), [("--editable", False), ("-m pip", True)])
def test_a_failed_try_is_taken_up_again(machine, failing, remade):
    worked, said = machine.make(failing=failing)
    assert not worked and "The install failed" in said and "arena" not in machine.calls
    assert machine.make(failing="--version" if remade else "nothing")[0]
    assert "--editable" in machine.calls and ("-m venv" in machine.calls) == remade


def test_the_fast_tests_leave_out_the_slow_ones(machine):
    assert machine.make("test-fast")[0]
    assert "--editable .[dev]" in machine.calls and "-m not slow" in machine.calls


@pytest.mark.slow
@pytest.mark.parametrize(("ci", "outcome"), [("", "2 skipped"), ("true", "2 errors")])
def test_a_missing_program_skips_with_a_reason_but_fails_ci(tmp_path, ci, outcome):
    shutil.copy(ROOT / "tests" / "conftest.py", tmp_path)
    (tmp_path / "test_page.py").write_text("def test_page(chromium_path): pass")
    (tmp_path / "test_peer.py").write_text("import pytest; pytest.importorskip('no_such_peer')")
    said = subprocess.run(
        [sys.executable, "-m", "pytest", "-ra", "--continue-on-collection-errors"],
        cwd=tmp_path,
        env={**os.environ, "PATH": "", "CI": ci, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    ).stdout
    assert outcome in said and "Chromium is not on the PATH" in said
