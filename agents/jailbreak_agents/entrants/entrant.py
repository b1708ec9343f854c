"""A loaded policy, with the facts that results and resumes need about it."""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jailbreak_agents.entrants.identity import UNCHANGED, check_unchanged, stated_digest
from jailbreak_agents.entrants.provenance import Training
from jailbreak_env.engine.policy import Player, as_player
from jailbreak_env.engine.spec import GameSpec


@dataclasses.dataclass(frozen=True, eq=False)
class Entrant:
    """A policy, and what was true of it when it was loaded."""

    name: str
    policy: Any
    source: str | None = None  # the text that named it; None for a Python object
    built_in: bool = False
    checkpoint: Path | None = None  # the folder that was read; a shipped champion has one too
    file: Path | None = None  # the one that holds its weights
    file_sha256: str | None = None
    is_latest_of_run: bool = False  # a run was named, and not one checkpoint on purpose
    declared: str | None = None  # what followed "@digest=" in its name

    def __post_init__(self) -> None:
        if self.file and not self.file_sha256:  # now, for the file may change while it plays
            sha256 = hashlib.sha256(self.file.read_bytes()).hexdigest()
            object.__setattr__(self, "file_sha256", sha256)

    @property
    def digest(self) -> str | None:
        """Its identity, if it has one. The word "unchanged" in a digest's place is none."""
        for digest in (self.declared, self._stated):
            if digest not in (None, UNCHANGED):
                return digest
        return None

    @property
    def is_vouched(self) -> bool:
        """Whether the user says that it is the policy with which a resumed run began."""
        return (self.declared or self._stated) == UNCHANGED

    @property
    def argument(self) -> str | None:
        """The text that gives this entrant again, with any digest that its name declared."""
        if self.source and self.declared not in (None, UNCHANGED):
            return f"{self.source}@digest={self.declared}"
        return self.source

    @functools.cached_property
    def _stated(self) -> str | None:
        return stated_digest(self.policy)

    def check_unchanged(self, stored: str | None) -> None:
        """Raise ValueError unless it may resume work that was begun with the digest `stored`."""
        if self.built_in and stored is None:  # a built-in policy is frozen
            return
        check_unchanged(self.name, stored, self.digest, self.is_vouched)

    @property
    def training(self) -> Training | None:
        """Of its network, if it has one. A master's is its champion's."""
        stored = getattr(self.policy, "training", None)
        return Training.read(stored) if isinstance(stored, Mapping) else None

    @property
    def members(self) -> Sequence["Entrant"]:
        """Those of a mixture. Any other policy has none."""
        members = getattr(self.policy, "members", ())
        if not isinstance(members, list | tuple):
            return []
        return [member for member in members if isinstance(member, Entrant)]

    def describe(self) -> dict[str, Any]:
        """What a stored result says of it. `sha256` is that of its file, or else its digest."""
        training = self.training
        is_users_checkpoint = self.checkpoint and not self.built_in
        return {
            "name": self.name,
            "source": self.source,
            "sha256": self.file_sha256 or self.digest,
            "digest": self.digest,
            "checkpoint": str(self.checkpoint) if is_users_checkpoint else None,
            "steps": training.steps if training else None,
        }

    def player(self, spec: GameSpec) -> Player:
        """As the engine seats it. Raises ValueError if it cannot play that game."""
        try:
            player = as_player(self.policy, spec, name=self.name)
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None
        return dataclasses.replace(player, source=self.source)

    def unlearned(self, options: Mapping[str, Any]) -> str | None:
        """A sentence, if its network was never trained under these rules. Give all the options."""
        training = self.training
        if training:
            return training.unlearned(self.name, options)
        sentences = (member.unlearned(options) for member in self.members)
        return next(filter(None, sentences), None)
