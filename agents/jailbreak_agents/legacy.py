"""What reads only the runs of earlier releases."""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import numpy as np

from jailbreak_env.engine.spec import GameSpec

if TYPE_CHECKING:
    from torch import nn

_Tables = Annotated[list[dict[str, Any]], msgspec.Meta(min_length=1)]

# A setting of an earlier sampler. The digests of masters in stored results cover it.
BELIEFS_DIGEST_PREFIX = 64

# Self-play's settings that release 0.1.0 did not store, with the values that its runs had.
_UNSTORED = {"muon_rate": 0.0, "history": 0, "algorithm": "ppo", "eval_against": []}
# Release 0.2.0 stored both algorithms' settings in each run.
_UNREAD_BY = {
    "ppo": ("temperature", "final_temperature"),
    "td": ("entropy", "final_entropy", "clip", "skip_forced"),
}


def selfplay_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of any release's `selfplay` or `exploit` run, as they are stored today."""
    settings = _UNSTORED | dict(stored)
    unread = _UNREAD_BY.get(str(settings["algorithm"]), ())
    return {name: value for name, value in settings.items() if name not in unread}


def train_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of any release's `train` run, as they are stored today."""
    unstored: dict[str, Any] = {
        # Up to release 0.2.0 it had an MlpPolicy, one learning rate and the game's yardstick.
        "policy": "MlpPolicy",
        "final_learning_rate": stored.get("learning_rate"),
        "eval_against": [],
        # Up to release 0.3.0 its snapshots were its checkpoints.
        "snapshot_every": stored.get("eval_every"),
    }
    return unstored | dict(stored)


def ledger(training: Mapping[str, Any], yardstick: str) -> dict[str, Any]:
    """What a checkpoint of any release says of its run so far, as that is stored today."""
    upgraded = dict(training)
    evaluations = training.get("evaluations", [])
    if isinstance(evaluations, list) and all(isinstance(row, dict) for row in evaluations):
        # Release 0.1.0 evaluated against the game's yardstick alone, and did not name it.
        upgraded["evaluations"] = [{"opponent": yardstick, **row} for row in evaluations]
    digests = training.get("digests", {})
    behaviours = training.get("behaviours", {})
    if isinstance(digests, dict) and isinstance(behaviours, dict):
        # Release 0.3.0 listed the policies that had no digest apart, and kept "@digest=" in names.
        met = dict.fromkeys(behaviours) | digests
        upgraded["digests"] = {name.partition("@digest=")[0]: each for name, each in met.items()}
    return upgraded


def opponents_met(settings: Mapping[str, Any], digests: Mapping[str, Any]) -> dict[str, str | None]:
    """Before release 0.3.0, a checkpoint named its opponent only among its settings."""
    name = settings.get("opponents")
    if not (name and isinstance(name, str)):
        return {}
    digest = digests.get(name)
    return {name: digest if isinstance(digest, str) else None}


def sb3_optimizer_state(stored: dict[str, Any], param_groups: object) -> dict[str, Any]:
    """In a zip of release 0.3.0, the optimizer has its moments alone, and so keeps its groups."""
    return stored if "param_groups" in stored else {"state": stored, "param_groups": param_groups}


def class_name(algorithm: str) -> str:
    """Up to release 0.3.0, a run knew its algorithm only by the name of its class."""
    ours = {"ppo": "PPO", "td": "TD"}
    return ours.get(algorithm) or algorithm.replace(":", ".").rpartition(".")[2]


def network_doubt(
    training: Mapping[str, Any],
    spec: GameSpec,
    history: int,
    answer: Callable[..., list[list[float]]],
    tolerance: float,
    has_name: bool,
) -> str | None:
    """Why a user's class is not that of a checkpoint which holds no digest of its code.

    Release 0.3.0 stored the network's outputs in eight positions, and earlier ones only its name.
    `answer` gives the class's scores and values for observations, masks and histories.
    """
    if "answers" not in training:
        renamed = (
            "has another name. If that class has only been renamed, give it under its old name"
        )
        return None if has_name else renamed
    try:
        tables = msgspec.convert(training.get("options"), _Tables)
        stored = msgspec.convert(training["answers"], tuple[list[float], list[float]])
    except msgspec.ValidationError:
        raise ValueError("its options or answers are malformed") from None
    for now, then in zip(answer(*_questions(spec, tables, history)), stored, strict=True):
        margin = max(map(abs, now)) * tolerance + 1e-7
        if len(now) != len(then) or not np.allclose(now, then, rtol=0, atol=margin):
            return (
                "does not answer as that network did. It is another class, or was edited since. "
                "Give the class as it was, or train it anew in another folder"
            )
    return None


def _questions(spec: GameSpec, tables: list[dict[str, Any]], history: int) -> list[np.ndarray]:
    views = []
    for seed in range(8):
        game = spec.game_type(**spec.check_options(tables[seed % len(tables)]), seed=seed)
        for turn in range(2 + 4 * seed):
            view = game.view(game.to_move)
            legal = game.legal_actions()
            game.step(legal[7 * turn % len(legal)])
            if game.is_over:
                break
        views.append(view)
    seen = [[view.observation for view in views], [view.action_mask for view in views]]
    if history:
        seen.append([view.history_array(history) for view in views])
    return [np.array(each) for each in seen]


def network_code(module: "nn.Module") -> list[object]:
    """What a policy's digest covered of such a class. Stored results quote that digest."""
    kinds = dict.fromkeys(type(layer) for layer in module.modules())
    own = [
        kind for kind in kinds if not kind.__module__.startswith(("torch.", "jailbreak_agents."))
    ]
    return [repr(module), [_source(kind) for kind in own]]


def _source(kind: type) -> list[str]:
    try:
        return [inspect.getsource(kind)]
    except (OSError, TypeError):  # typed at a prompt
        codes = [each.__code__ for each in vars(kind).values() if inspect.isfunction(each)]
        constants = [c for code in codes for c in code.co_consts if not inspect.iscode(c)]
        return [repr(constants), *(f"{code.co_code.hex()} {code.co_names}" for code in codes)]


def baseline_digest(name: str) -> str:
    """That of `random`, `greedy` or another baseline, made as stored results quote it."""

    def sha(*parts: bytes) -> bytes:
        return hashlib.sha256(b"".join(parts)).digest()

    named = sha(b"dict", sha(b"tuple", sha(b"'name'"), sha(repr(name).encode())))
    return sha(b"Baseline", sha(b"type", sha(b"'Baseline'")), named).hex()
