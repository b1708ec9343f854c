"""The policies that a run meets: how it names them, knows them again, and is measured by them."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from jailbreak_agents.algorithms.settings import Settings
from jailbreak_agents.networks.checkpoint import listed
from jailbreak_agents.registry import BUILT_IN, LANGUAGE_MODEL, PROGRAM, SAMPLED, Entrant, resolve
from jailbreak_agents.users_code import MODULE_ATTR, random_state_seeded
from jailbreak_env.engine.play import deal
from jailbreak_env.engine.policy import Player, as_player, policy_name
from jailbreak_env.engine.rewards import shares_of
from jailbreak_env.kernels.chance import derive_seed, derive_seeds
from jailbreak_env.support.files import user_path

TRAINING, EVALUATION, OPPONENTS = 1, 2, 3  # streams of a run's seed
OBJECT = "object:"  # marks the stored name of a policy that was given as a Python object
CHECKED_GAMES = 8  # by whose moves a policy with no digest is known


class Ledger(msgspec.Struct):
    """What a run has done so far. Each checkpoint holds it, and a resumed run carries it on."""

    steps: int = 0
    cpu_seconds: float | None = None  # of training alone; unknown if an earlier release began it
    digests: dict[str, str] = {}  # of its policies, by name
    behaviours: dict[str, str] = {}  # of those that have no digest: a hash of their moves
    opponents_met: dict[str, str | None] = {}  # in training, a warm start's too; with any digest
    evaluations: list[dict[str, Any]] = []


def runs_code(name: str) -> bool:
    """Whether that policy is an import, a program or a server, which no file may ask for."""
    plain = re.sub(f"({SAMPLED})+$", "", name)
    if plain.startswith((PROGRAM, LANGUAGE_MODEL, OBJECT)):
        return True
    is_module = MODULE_ATTR.fullmatch(plain) and not plain.startswith(BUILT_IN)
    return bool(is_module) and not os.path.exists(user_path(plain))  # noqa: PTH110


def split_names(given: Any) -> list[Any]:
    """The policies in a list, or in "greedy,champion". A path or a command may have commas."""
    found: list[Any] = []
    for item in listed(given):
        whole = not isinstance(item, str) or item.startswith((PROGRAM, LANGUAGE_MODEL))
        found += [item] if whole or os.path.exists(item) else map(str.strip, item.split(","))  # noqa: PTH110
    return found


def name_policies(given: dict[str, Any]) -> dict[str, Any]:
    """Replace the policies among these settings by their names, and return them by name."""
    sources: dict[str, Any] = {}

    def name_of(source: Any) -> str:
        if isinstance(source, str | os.PathLike):
            name = os.fspath(source)
        elif isinstance(source, Entrant) and source.source:
            name = source.source
        else:
            name, number = OBJECT + policy_name(source), 1
            while sources.get(name, source) is not source:
                name = f"{OBJECT}{policy_name(source)} {(number := number + 1)}"
        sources[name] = source
        return name

    if "opponents" in given:
        given["opponents"] = name_of(given["opponents"])
    if "eval_against" in given:
        given["eval_against"] = [*dict.fromkeys(map(name_of, split_names(given["eval_against"])))]
    if isinstance(given.get("warm_start"), os.PathLike):
        given["warm_start"] = os.fspath(given["warm_start"])
    return sources


class Opponents:
    """Finds a run's policies by name, and holds each to what the ledger knows of it."""

    def __init__(
        self, folder: Path, settings: Settings, ledger: Ledger, given: dict[str, Any], networks: Any
    ) -> None:
        self._folder, self._settings, self._ledger = folder, settings, ledger
        self._given, self._networks = given, networks
        self._found: dict[str, Entrant] = {}

    def for_training(self, known_as: str) -> Player | None:
        """`known_as` is the name that the run had for it, which may differ if it has moved."""
        if not (name := self._settings.opponent_name):
            return None
        waiting = [entrant := self._find(name, known_as)]
        for each in waiting:
            self._ledger.opponents_met[each.name] = each.digest
            waiting += each.members
        return entrant.player(self._settings.spec)

    def for_evaluation(self) -> list[Player]:
        names = self._settings.rival_names
        return [self._find(name, name).player(self._settings.spec) for name in names]

    def _find(self, name: str, known_as: str) -> Entrant:
        if name in self._found:  # a run that is still training must not be read twice
            return self._found[name]
        if name not in self._given and runs_code(name):
            raise ValueError(
                f"the run in {self._folder} cannot bring back {name!r} itself, since a stored file "
                "never runs code: give it again"
            )
        entrant = self._found[name] = resolve(
            self._given.get(name, name),
            self._settings.spec,
            name=name.removeprefix(OBJECT) if name.startswith(OBJECT) else None,
            seed=derive_seed(self._settings.seed, OPPONENTS) >> 32,
            network=self._networks,
        )
        behaviour = None if entrant.digest else self._behaviour(entrant)
        if not self._is_unchanged(entrant, behaviour, known_as, renamed=name != known_as):
            advice = "If it is the same but cannot repeat itself, give it a `digest` text"
            raise ValueError(
                f"the run in {self._folder} has played against {known_as!r}, and {name!r} is not "
                "that policy now. Give the one that it was, such as an earlier checkpoint"
                + (f". {advice}" if behaviour else "")
            )
        ledger = self._ledger
        for table, value in ((ledger.digests, entrant.digest), (ledger.behaviours, behaviour)):
            table.pop(name, None)
            table.update({name: value} if value else {})
        return entrant

    def _is_unchanged(
        self, entrant: Entrant, behaviour: str | None, known_as: str, renamed: bool
    ) -> bool:
        if then := self._ledger.behaviours.get(known_as):
            # A digest that the user has since declared is their word that it is the same.
            ours = entrant.built_in or entrant.file or entrant.members
            vouched_for = behaviour is None and not ours and not renamed
            return vouched_for or then == (behaviour or self._behaviour(entrant))
        if then := self._ledger.digests.get(known_as):
            # Release 0.2.0 took an inherited digest too, and made one of a program's command.
            program = known_as.startswith(PROGRAM) and not renamed and not entrant.digest
            return program or then in (entrant.digest, getattr(entrant.policy, "digest", None))
        return True

    def _behaviour(self, entrant: Entrant) -> str:
        settings = self._settings
        players, table = [entrant.player(settings.spec)], settings.table(settings.players[0])
        with random_state_seeded(0):
            seats = deal(players, table, np.arange(CHECKED_GAMES), 0, keep_log=True)
            seats.play()
        moves = [seats.games.log.of(row)["action"].tolist() for row in range(CHECKED_GAMES)]
        return hashlib.sha256(json.dumps(moves).encode()).hexdigest()


def curve_point(policy: Any, rival: Player, settings: Settings, players: int) -> dict[str, Any]:
    """Play each deal from every seat among the rival. A run never trains on these deals."""
    rows = np.arange(settings.eval_deals * players)
    deals, own = np.divmod(rows, players)
    seeds = derive_seeds(derive_seed(settings.seed, EVALUATION), deals)
    seating = np.arange(players) != own[:, None]
    seats = deal([as_player(policy, settings.spec), rival], settings.table(players), seeds, seating)
    seats.play()
    return {
        "players": players,
        "opponent": rival.name,
        "win_share": float(shares_of(settings.spec, seats.games.states)[rows, own].mean()),
        "mean_points": float(seats.games.states["scores"][rows, own].mean()),
    }
