"""The cache of compiled kernels: optional, never stale, and harmless when it is damaged."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jailbreak_env
from jailbreak_env.kernels import chance, hooks
from jailbreak_env.one_am.state import STATE

pytestmark = pytest.mark.slow

# The smallest kernel, since these tests compile from nothing.
SCRIPT = """
from jailbreak_env.kernels import chance
print(chance.__file__, chance.derive_seed(1, 2), len(chance._derive_one.stats.cache_hits))
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"


@pytest.fixture
def package(tmp_path):
    """A copy of the package. Files stand where its cache folders would, which stops even root."""
    source, copy = Path(jailbreak_env.__file__).parent, tmp_path / "jailbreak_env"
    shutil.copytree(source, copy, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in {path.parent for path in copy.rglob("*.py")}:
        (folder / "__pycache__").touch()
    return copy


def run(package, script, **variables):
    settings = {key: value for key, value in os.environ.items() if "CACHE" not in key}
    return subprocess.run(
        [sys.executable, "-W", "error::UserWarning", "-c", script],
        cwd=package.parent,
        env={**settings, "HOME": str(package.parent), **variables},
        capture_output=True,
        text=True,
    )


def was_cached(package, first="", **variables):
    output = run(package, first + SCRIPT, **variables)
    assert (output.returncode, output.stderr) == (0, "")
    path, value, hits = output.stdout.rsplit(maxsplit=2)
    assert Path(path).is_relative_to(package) and int(value) == chance.derive_seed(1, 2)
    return hits == "1"


def test_it_works_with_no_writable_folder_or_a_full_disk(package):
    assert not was_cached(package, HOME=str(package / "__pycache__"))
    assert not was_cached(package, FULL_DISK)
    assert not [*package.parent.rglob("*.nbc"), *package.parent.rglob("*.partial")]


def test_damage_or_an_edit_to_a_game_costs_one_recompile(package):
    was_cached(package)
    (file,) = (package.parent / ".cache" / "jailbreak-env").iterdir()
    content = bytearray(file.read_bytes())
    content[len(content) // 4] ^= 1
    file.write_bytes(content)
    assert [was_cached(package), was_cached(package)] == [False, True]
    with (package / "hunt" / "actions.py").open("a") as edited:
        edited.write("# edited\n")
    assert not was_cached(package)


def test_running_without_the_compiler_is_refused_in_words(package):
    output = run(package, SCRIPT, NUMBA_DISABLE_JIT="1")
    assert "cannot run with NUMBA_DISABLE_JIT" in output.stderr


def test_a_game_cannot_take_anothers_kernels():
    with pytest.raises(ValueError, match="another game has this state dtype"):
        hooks.register(STATE, start=print)
