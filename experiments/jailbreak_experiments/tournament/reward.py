"""The reward that a run measures, if it is given one, with the identity that a resume compares."""

import dataclasses

from jailbreak_agents.entrants.identity import UNCHANGED, check_unchanged


@dataclasses.dataclass(frozen=True)
class MeasuredReward:
    name: str
    rule: object  # as an environment takes it
    source: str | None  # the text that named it; None for a Python function
    stated: str | None  # its digest, or the user's word that it is unchanged

    @property
    def digest(self) -> str | None:
        return None if self.stated == UNCHANGED else self.stated

    def describe(self) -> dict[str, str | None]:
        return {"name": self.name, "source": self.source, "digest": self.digest}

    def check_unchanged(self, stored: str | None) -> None:
        """Raise ValueError unless it may resume a run that began with the digest `stored`."""
        check_unchanged(f"the reward {self.name}", stored, self.digest, self.stated == UNCHANGED)
