"""The policies in a run: their names, and what identifies them in its record."""

import contextlib
import dataclasses
import hashlib
import inspect
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

import jailbreak_agents
from jailbreak_agents.networks.checkpoint import WEIGHTS, find_checkpoint
from jailbreak_agents.programs import Program
from jailbreak_agents.registry import LADDER, SHIPPED, names, shipped_or_given
from jailbreak_env.engine.policy import Baseline, FunctionPolicy, Policy, as_player, policy_name
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.support.errors import OUR_PACKAGES, brief, check_flag
from jailbreak_env.support.files import user_path
from jailbreak_experiments.tournament.digests import digest_of, is_users, users_network

LONGEST_NAME = 1000


class Identity(msgspec.Struct):
    """What a stored file says of an entrant."""

    name: str
    source: str | None
    sha256: str | None
    digest: str | msgspec.UnsetType | None = msgspec.UNSET  # release 0.1.0 had none


@dataclasses.dataclass(frozen=True)
class Entrant:
    name: str
    policy: Policy
    source: str | None  # what `jailbreak_agents.load` was given; None for a Python object
    sha256: str | None  # of its weights' file, or else of its module's; with neither, the digest
    digest: str | None  # of all that decides its play, if that can be told
    checkpoint: Path | None

    @property
    def is_compiled(self) -> bool:
        return type(self.policy) is Baseline

    @property
    def is_built_in(self) -> bool:
        return _is_built_in(self.source)

    @property
    def has_state(self) -> bool:
        """Whether there is more to it than its module's file shows."""
        if not isinstance(self.policy, FunctionPolicy):
            return bool(getattr(self.policy, "__dict__", True))
        function = self.policy.function
        return not inspect.isfunction(function) or "<" in function.__qualname__

    def users_modules(self) -> list[ModuleType]:
        """The modules of its code and its network, if they are the user's own."""
        parts = self.policy, users_network(self.policy)
        found = (sys.modules.get(_module_name(part)) for part in parts)
        return [module for module in found if module is not None and is_users(module)]

    def describe(self) -> dict[str, Any]:
        return msgspec.structs.asdict(Identity(self.name, self.source, self.sha256, self.digest))

    def close(self) -> None:
        if isinstance(self.policy, Program):
            self.policy.close()


def enter(
    given: Any, spec: GameSpec, name: Any = None, allow_pickle: bool = False, network: Any = None
) -> Entrant:
    """Load a policy once, so that a run folder that is still training cannot change under us."""
    check_flag("allow_pickle", allow_pickle)
    source = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    policy, weights, checkpoint = given, None, None
    if source is not None:
        weights = _weights_file(given)
        if weights and weights.name == WEIGHTS and not _is_built_in(given):
            checkpoint = weights.parent
        policy = jailbreak_agents.load(
            checkpoint or given, seed=0, allow_pickle=allow_pickle, network=network
        )
    name = check_name(policy_name(given) if name is None else name)
    try:
        policy = as_player(policy, spec).policy
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    digest = digest_of(policy)
    sha256 = _file_digest(weights or _code_file(policy)) or digest
    return Entrant(name, policy, source, sha256, digest, checkpoint)


def check_name(name: Any) -> str:
    if not isinstance(name, str) or not 0 < len(name) <= LONGEST_NAME:
        raise ValueError(f"a name is text of 1 to {LONGEST_NAME} characters, not {brief(name)}")
    # A path that is not valid UTF-8 must not fail later, when a report is written.
    return name.encode(errors="backslashreplace").decode()


def _is_built_in(given: Any) -> bool:
    return isinstance(given, str) and given in (*LADDER, *names())


def _module_name(policy: Any) -> str:
    code: Any = policy.function if isinstance(policy, FunctionPolicy) else policy
    code = getattr(code, "func", code)  # functools.partial
    return getattr(code, "__module__", None) or ""


def _weights_file(given: Any) -> Path | None:
    text = os.fspath(given)
    path = shipped_or_given(text) if _is_built_in(given) else user_path(text)
    if not text or (_is_built_in(given) and not path.is_relative_to(SHIPPED)):
        return None
    with contextlib.suppress(ValueError, OSError):
        is_zip = path.suffix.lower() == ".zip" and path.is_file()
        return path if is_zip else find_checkpoint(path) / WEIGHTS
    return None


def _code_file(policy: Policy) -> str | None:
    """Our own code has none that counts: its files change from release to release."""
    name = _module_name(policy)
    ours = name.partition(".")[0] in OUR_PACKAGES
    return None if ours else getattr(sys.modules.get(name), "__file__", None)


def _file_digest(path: Path | str | None) -> str | None:
    with contextlib.suppress(OSError), Path(path or "").open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None
