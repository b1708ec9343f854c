"""The cache of compiled kernels: optional, and never stale."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jailbreak_env

# The smallest kernel, since these tests compile from nothing.
SCRIPT = (
    "from jailbreak_env.kernels import chance; print(chance.__file__, chance.derive_seed(1, 2))"
)


@pytest.fixture
def package(tmp_path):
    """A copy of the package. Files stand where its cache folders would, which stops even root."""
    source, copy = Path(jailbreak_env.__file__).parent, tmp_path / "jailbreak_env"
    shutil.copytree(source, copy, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in {path.parent for path in copy.rglob("*.py")}:
        (folder / "__pycache__").touch()
    return copy


def run(package, home):
    settings = {key: value for key, value in os.environ.items() if "CACHE" not in key}
    command, settings["HOME"] = (
        [sys.executable, "-W", "error::UserWarning", "-c", SCRIPT],
        str(home),
    )
    output = subprocess.run(
        command, cwd=package.parent, env=settings, capture_output=True, text=True
    )
    assert (output.returncode, output.stderr) == (0, "")
    path, value = output.stdout.rsplit(maxsplit=1)
    assert Path(path).is_relative_to(package)
    return int(value)


def test_it_works_with_no_writable_folder(package):
    value = run(package, home=package / "__pycache__")
    assert value == jailbreak_env.kernels.chance.derive_seed(1, 2)
    assert not list(package.parent.rglob("*.nbi"))


def test_the_home_folder_is_the_fallback_and_an_edit_to_any_kernel_renews_it(package, tmp_path):
    cache = tmp_path / ".cache" / "jailbreak-env"
    run(package, home=tmp_path)
    with (package / "one_am" / "rules.py").open("a") as rules:
        rules.write("# edited\n")
    run(package, home=tmp_path)
    assert [bool(list(folder.rglob("*.nbi"))) for folder in cache.iterdir()] == [True, True]
