"""`selfplay` and `train`. Each puts together a request, a kind of run and a trainer.

A trainer's library is imported only when it runs.
"""

import functools
from collections.abc import Mapping
from typing import Any

from jailbreak_agents.algorithms.ranks import Ranks
from jailbreak_agents.training.kinds import SelfPlayKind, TrainKind
from jailbreak_agents.training.request import Request
from jailbreak_agents.training.run import Run, run
from jailbreak_env.support.errors import require_extra
from jailbreak_env.support.files import PathLike


def selfplay(
    out: PathLike,
    *,
    network: Any = None,
    resume: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train one network in every seat, and keep its checkpoints in the folder `out`.

    `settings` are those of `jailbreak selfplay --help`, such as `players=2`, `steps=10**6` or
    `seconds=60`, `options={"rounds": 1}`, `processes`, `preset` and `config`. `eval_against` takes
    one policy or a list, and `opponents` one, by name or as objects.

    `algorithm` is "ppo", "td", or your own subclass from `jailbreak_agents.algorithms`.
    `network` is your own `torch.nn.Module` class, built with no arguments, or its "module:attr".
    Its `forward` gets a dict of tensors and returns logits and values, `[n, 176]` and `[n]`.

    An interrupted run saves a checkpoint and raises KeyboardInterrupt. `resume=True` goes on.
    """
    arguments = {**settings, "network": network, "resume": resume, "progress": progress}
    return _selfplay_on_torch(SelfPlayKind("selfplay"), Request.of(out, arguments))


def train(out: PathLike, *, resume: bool = False, progress: bool = True, **settings: Any) -> Run:
    """Train sb3-contrib's MaskablePPO against fixed opponents, and keep the run in `out`.

    It takes the settings of `jailbreak train --help`, and otherwise behaves as `selfplay` does.
    """
    require_extra("train", "torch", "stable_baselines3", "sb3_contrib", "tensorboard", "matplotlib")
    request = Request.of(out, {**settings, "resume": resume, "progress": progress})
    if request.processes > 1:
        raise ValueError("train runs in one process; selfplay can use several")
    from jailbreak_agents.training.maskable_ppo import MaskablePPOTrainer

    return run(TrainKind(), MaskablePPOTrainer, request, Ranks())


def fit(
    out: PathLike, arguments: Mapping[str, Any], *, trainer: str, defaults: Mapping[str, Any]
) -> Run:
    """`selfplay` for the command called `trainer`, which has its own defaults for a new run."""
    kind = SelfPlayKind(trainer, defaults, trains_network=False)
    return _selfplay_on_torch(kind, Request.of(out, arguments))


def _selfplay_on_torch(kind: SelfPlayKind, request: Request) -> Run:
    require_extra("train", "torch", "tensorboard", "matplotlib")
    from jailbreak_agents.training.processes import on_every_rank
    from jailbreak_agents.training.selfplay import SelfPlayTrainer

    work = functools.partial(run, kind, SelfPlayTrainer, request)
    users_objects = [request.algorithm, *request.networks, *request.policies.values()]
    return on_every_rank(work, request.processes, users_objects)
