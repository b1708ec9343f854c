"""What a user's program may rely on: the names that a release's manual showed.

tests/data/public-surface.txt lists them, below the number of that release. Names and optional
arguments may be added freely. One may go, or change, only if CHANGELOG.md names it in a step under
"Upgrading from" that release. For a new release, run `python tests/test_public_surface.py`.
"""

import importlib
import inspect
import re
from pathlib import Path

import gymnasium
import pytest
import typer.main
from packaging.version import Version

import jailbreak_agents
import jailbreak_env
from jailbreak_experiments.cli import build_app

ROOT = Path(__file__).parents[1]
PINNED = ROOT / "tests" / "data" / "public-surface.txt"
MANUAL = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
CODE = " ".join(re.findall(r"```.*?```|`[^`]+`", MANUAL, re.S))
SHOWN = set(re.findall(r"--[\w-]+|\w+", CODE))
# A name such as `env().step`, and then any arguments.
PYTHON_LINE = re.compile(r"(?:class )?((?:\w+(?:\(\))?\.)*\w+)(\(.*\))?")
MODULES = [
    "jailbreak_env",
    "jailbreak_env.hunt",
    "jailbreak_env.language",
    "jailbreak_env.records",
    "jailbreak_env.wrappers",
    "jailbreak_env.openspiel",
    "jailbreak_env.jax",
    "jailbreak_agents",
    "jailbreak_agents.algorithms",
    "jailbreak_agents.jax",
    "jailbreak_agents.nn",
    "jailbreak_agents.sb3",
    "jailbreak_experiments",
]


def arguments(function):
    signature = inspect.signature(function)
    plain = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature([p for p in plain if p.name != "self"]))


def describe(name, thing):
    """Each public name below `name`, with its line."""
    if not inspect.isclass(thing):
        is_function = inspect.isroutine(thing) and callable(thing)  # a cached property is not
        yield name, name + (arguments(thing) if is_function else "")
        return
    ours = [base for base in thing.__mro__ if base.__module__.startswith("jailbreak_")]
    members = {member for base in ours for member in vars(base)}
    made = "__init__" in members and not getattr(thing, "_is_protocol", False)
    yield name, f"class {name}{arguments(thing.__init__) if made else ''}"
    for member in sorted(members):
        if not member.startswith("_"):
            yield from describe(f"{name}.{member}", getattr(thing, member))


def python_names():
    for module in map(importlib.import_module, MODULES):
        for name in sorted(module.__all__):
            yield from describe(f"{module.__name__}.{name}", getattr(module, name))
    env_id = "jailbreak_env/Jailbreak-v0"
    yield from describe("program", type(jailbreak_agents.load("exec:true")))
    yield from describe("env()", type(jailbreak_env.env()))
    yield from describe("gymnasium.make()", type(gymnasium.make(env_id)))
    yield from describe("gymnasium.make_vec()", type(gymnasium.make_vec(env_id)))
    yield from describe("Batch.step()", type(jailbreak_env.Batch(1).reset()))


def surface():
    """Each line of today's surface, and whether the manual shows it."""
    for name, line in python_names():
        yield line, name.rpartition(".")[2] in SHOWN
    for name, command in typer.main.get_command(build_app()).commands.items():
        for parameter in command.params:
            flags = " ".join(parameter.opts + parameter.secondary_opts)
            is_shown = bool(SHOWN & {*parameter.opts, parameter.name})
            yield f"jailbreak {name} {flags} = {parameter.default!s}", is_shown


def promises(line):
    """What a line promises, each with the word by which an upgrade step would name it."""
    if line.startswith("jailbreak "):
        spellings, _, default = line.partition(" = ")
        _, command, *flags = spellings.split()
        return {(command, flag, default): flag for flag in flags}
    name, listed = PYTHON_LINE.fullmatch(line).groups()
    found = {(name,): name.rpartition(".")[2]}
    is_positional = True
    for place, argument in enumerate(re.split(r", (?=\*|\w+(?:=|,|$))", (listed or "()")[1:-1])):
        word = re.sub(r"=.*", "", argument)
        if word.startswith("**"):
            found[name, "**"] = found[name,]
        elif word.startswith("*"):
            is_positional = False
        elif word:
            found[name, argument] = word
            if is_positional:
                found[name, word, place] = word
    return found


def upgrade_steps(changelog, release):
    """The words in code of every step from `release` on. The newest steps come first."""
    words = set()
    for since, steps in re.findall(
        r"^### Upgrading from (\S+)(.*?)(?=^###? |\Z)", changelog, re.S | re.M
    ):
        if Version(since) >= Version(release):
            words.update(re.findall(r"--[\w-]+|\w+", " ".join(re.findall(r"`[^`]+`", steps))))
    return words


def unexplained(released, today, steps):
    """The released lines that lost something which no upgrade step names."""
    kept = {promise for line in today for promise in promises(line)}
    for line in released:
        lost = [word for promise, word in promises(line).items() if promise not in kept]
        is_gone = next(iter(promises(line))) not in kept
        if not steps.issuperset(lost[:1] if is_gone else lost):
            yield line


def test_a_released_name_stays_or_has_its_upgrade_step():
    release, *released = PINNED.read_text().splitlines()
    steps = upgrade_steps((ROOT / "CHANGELOG.md").read_text(), release)
    today = [line for line, _ in surface()]
    assert list(unexplained(released, today, steps)) == []


@pytest.mark.parametrize(
    ("today", "step"),
    [
        (["class m.A(x, *, y=1)"], "--fast"),
        (["jailbreak run --fast = False"], "A"),
        (["class m.A(x, *, y=1)", "jailbreak run --fast = True"], "--fast"),
        (["class m.A(x)", "jailbreak run --fast = False"], "y"),
        (["class m.A(x, *, y=2)", "jailbreak run --fast = False"], "y"),
        (["class m.A(*, x, y=1)", "jailbreak run --fast = False"], "x"),
    ],
)
def test_only_a_step_from_that_release_lets_a_name_go(today, step):
    released = ["class m.A(x, *, y=1)", "jailbreak run --fast = False"]
    grown = ["class m.A(x, z=0, *, y=1, w=2)", "m.new()", "jailbreak run --fast -f = False"]
    assert not list(unexplained(released, grown, set()))
    changelog = f"## 0.4.0\n\n### Upgrading from 0.3.0\n\n- `{step}` has changed.\n"
    assert not list(unexplained(released, today, upgrade_steps(changelog, "0.3.0")))
    assert len(list(unexplained(released, today, upgrade_steps(changelog, "0.4.0")))) == 1


def test_every_command_and_flag_has_help():
    for name, command in typer.main.get_command(build_app()).commands.items():
        assert command.help, name
        assert [parameter.name for parameter in command.params if not parameter.help] == []


if __name__ == "__main__":
    shown = [line for line, is_shown in surface() if is_shown]
    PINNED.write_text("\n".join([jailbreak_env.__version__, *shown]) + "\n")
