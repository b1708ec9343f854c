"""What a user's program may rely on: the names that the manual shows, as text
in tests/data/public-surface.txt.

A line there is a promise: it may gain optional arguments, but never go. After a deliberate
addition, rewrite the file with `python tests/test_public_surface.py`.
"""

import importlib
import inspect
import re
from pathlib import Path

import gymnasium
import typer.main

import jailbreak_env
from jailbreak_experiments.cli import build_app

ROOT = Path(__file__).parents[1]
PINNED = ROOT / "tests" / "data" / "public-surface.txt"
MANUAL = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
CODE = " ".join(re.findall(r"```.*?```|`[^`]+`", MANUAL, re.S))
SHOWN = set(re.findall(r"--[\w-]+|\w+", CODE))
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
    "jailbreak_agents.nn",
    "jailbreak_agents.programs",
    "jailbreak_agents.sb3",
    "jailbreak_experiments",
]


def arguments(function):
    signature = inspect.signature(function)
    plain = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature([p for p in plain if p.name != "self"]))


def describe(name, thing):
    shown = name.rpartition(".")[2] in SHOWN  # a class may be known only by its members
    if inspect.isclass(thing):
        ours = [base for base in thing.__mro__ if base.__module__.startswith("jailbreak_")]
        members = {member for base in ours for member in vars(base)}
        made = "__init__" in members and not getattr(thing, "_is_protocol", False)
        if shown:
            yield f"class {name}{arguments(thing.__init__) if made else ''}"
        for member in sorted(members):
            if not member.startswith("_"):
                yield from describe(f"{name}.{member}", getattr(thing, member))
    elif shown:
        yield name + (arguments(thing) if inspect.isroutine(thing) else "")


def surface():
    for module in map(importlib.import_module, MODULES):
        for name in sorted(module.__all__):
            yield from describe(f"{module.__name__}.{name}", getattr(module, name))
    env_id = "jailbreak_env/Jailbreak-v0"
    yield from describe("env()", type(jailbreak_env.env()))
    yield from describe("gymnasium.make()", type(gymnasium.make(env_id)))
    yield from describe("gymnasium.make_vec()", type(gymnasium.make_vec(env_id)))
    yield from describe("Batch.step()", type(jailbreak_env.Batch(1).reset()))
    for name, command in typer.main.get_command(build_app()).commands.items():
        for parameter in command.params:
            if SHOWN & {*parameter.opts, parameter.name}:
                flags = " ".join(parameter.opts + parameter.secondary_opts)
                yield f"jailbreak {name} {flags} = {parameter.default!s}"


def test_the_surface_is_the_pinned_one():
    assert list(surface()) == PINNED.read_text().splitlines()


def test_every_command_and_flag_has_help():
    for name, command in typer.main.get_command(build_app()).commands.items():
        assert command.help, name
        assert [parameter.name for parameter in command.params if not parameter.help] == []


if __name__ == "__main__":
    PINNED.write_text("\n".join(surface()) + "\n")
