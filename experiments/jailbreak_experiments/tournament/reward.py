"""The reward that a run measures, if it is given one, with the identity that a resume compares."""

import dataclasses

from jailbreak_agents.entrants.identity import UNCHANGED, check_unchanged, stated_digest
from jailbreak_agents.entrants.names import DECLARED, check_name
from jailbreak_agents.users_code import MODULE_ATTR, find_attribute
from jailbreak_env.engine.policy import policy_name
from jailbreak_env.engine.rewards import Reward, check_reward
from jailbreak_env.engine.spec import GameSpec


@dataclasses.dataclass(frozen=True)
class MeasuredReward:
    name: str
    rule: Reward  # as an environment takes it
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


def resolve_reward(given: Reward, spec: GameSpec) -> MeasuredReward:
    """From a built-in reward's name, a function, or "module:attr" with or without "@digest=v1"."""
    source = given if isinstance(given, str) else None
    declared = DECLARED.fullmatch(source or "")
    if declared:
        given = declared["policy"]
    if isinstance(given, str) and MODULE_ATTR.fullmatch(given):
        given = find_attribute(given)
    rule = check_reward(spec, given)
    if isinstance(rule, str):  # a built-in reward never changes
        return MeasuredReward(rule, rule, source, stated=rule)
    stated = declared["digest"] if declared else stated_digest(rule)
    return MeasuredReward(check_name(policy_name(rule)), rule, source, stated)
