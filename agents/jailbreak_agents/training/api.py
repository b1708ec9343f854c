"""`selfplay` and `train`. Each puts together a request, a kind of run and a trainer.

A trainer's library is imported only when it runs.
"""

import functools
import inspect
import sys
import textwrap
from collections.abc import Mapping
from typing import Any

from jailbreak_agents.algorithms import PPO, TD
from jailbreak_agents.algorithms.jax_settings import JaxOnCpu, JaxSettings
from jailbreak_agents.algorithms.ranks import Ranks
from jailbreak_agents.algorithms.settings import Settings, setting_help, setting_names
from jailbreak_agents.training.folder import kind_of_run
from jailbreak_agents.training.kinds import JAX_SELFPLAY, SelfPlayKind, TrainKind, TrainSettings
from jailbreak_agents.training.request import Request
from jailbreak_agents.training.run import Run, run
from jailbreak_env.engine.options import document_options
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.support.errors import require_extra
from jailbreak_env.support.files import PathLike

# The classes of each trainer's settings, the usual one first, by what selects them.
SELFPLAY_SETTINGS: dict[str, type[Settings]] = {
    "ppo": PPO.Settings,
    "td": TD.Settings,
    "jax": JaxSettings,
    "jax on a CPU": JaxOnCpu,
}
TRAIN_SETTINGS: dict[str, type[Settings]] = {"train": TrainSettings}


def selfplay(
    out: PathLike,
    *,
    backend: str | None = None,
    network: object = None,
    resume: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train one network in every seat, or in one seat against fixed `opponents`.

    Ctrl-C saves a checkpoint and raises KeyboardInterrupt. An exception of your own code is raised
    as it is, after a checkpoint too.

    Args:
        out: The run's folder. An earlier run is never overwritten.
        backend: "torch", or "jax" for PPO that stays on the device, whose network is a plain
            stack of layers with no move features. The default is "torch", or a resumed run's own.
        network: Your own `torch.nn.Module` class, built with no arguments, or its "module:attr".
            Its `forward` gets a dict of tensors, and returns logits `[n, 176]` and values `[n]`.
            In a list, the first is trained, or ours if that is "default", and the rest are the
            classes of other runs.
        resume: Go on from the folder's last checkpoint, if it has one.
        progress: Show a bar, and print each evaluation.
        **settings: Any of the settings and rule options below. In Python, `algorithm` may be a
            class, `reward` a function, and `opponents` and `eval_against` policies as objects.
            Also `num_players`, which is `players`; `processes`, the number to train in; `preset`,
            a named set of rule options; and `config`, a TOML file of settings.

    Returns:
        The finished `Run`, with its `policy` and its `evaluations`.
    """
    arguments = {**settings, "network": network, "resume": resume, "progress": progress}
    request = Request.of(out, {**arguments, "backend": backend})
    if request.backend == "jax" or (request.backend is None and _resumes_on_jax(request)):
        return _selfplay_on_jax(request)
    return _selfplay_on_torch(SelfPlayKind("selfplay"), request)


def train(out: PathLike, *, resume: bool = False, progress: bool = True, **settings: Any) -> Run:
    """Train sb3-contrib's MaskablePPO, against snapshots of itself or against fixed `opponents`.

    It saves, stops and resumes as `selfplay` does, and also keeps the model as `model.zip`.

    Args:
        out: The run's folder. An earlier run is never overwritten.
        resume: Go on from the folder's last checkpoint, if it has one.
        progress: Show a bar, and print each evaluation.
        **settings: Any of the settings and rule options below. In Python, `reward` may be a
            function, and `opponents` and `eval_against` policies as objects. Also `num_players`,
            which is `players`; `preset`, a named set of rule options; `config`, a TOML file of
            settings; and `network`, the class of an opponent that has its own.

    Returns:
        The finished `Run`, with its `policy` and its `evaluations`.
    """
    require_extra("train", "torch", "stable_baselines3", "sb3_contrib", "tensorboard", "matplotlib")
    request = Request.of(out, {**settings, "resume": resume, "progress": progress})
    _check_on_torch("train", request)
    if request.processes > 1:
        raise ValueError("train runs in one process; selfplay can use several")
    from jailbreak_agents.training.maskable_ppo import MaskablePPOTrainer

    return run(TrainKind(), MaskablePPOTrainer, request, Ranks())


def selfplay_as(
    out: PathLike, arguments: Mapping[str, Any], *, trainer: str, defaults: Mapping[str, Any]
) -> Run:
    """`selfplay` for the command called `trainer`, which has its own defaults for a new run."""
    request = Request.of(out, arguments)
    _check_on_torch(trainer, request)
    if ":" in str(request.given.get("reward")):
        raise ValueError(f"{trainer} measures wins and margins: give it reward='margin' or 'win'")
    return _selfplay_on_torch(SelfPlayKind(trainer, defaults, trains_network=False), request)


def _resumes_on_jax(request: Request) -> bool:
    if not request.resume:
        return False
    jax = sys.modules.get("jax")
    if jax is not None and jax.distributed.is_initialized():
        raise ValueError(
            "under jax.distributed, a resume needs backend='jax' or 'torch', "
            "since only one host has the run's folder"
        )
    return kind_of_run(request.folder) == JAX_SELFPLAY


def _check_on_torch(command: str, request: Request) -> None:
    if request.backend == "jax":
        raise ValueError(f"{command} runs on torch: only selfplay has a JAX backend")


def _selfplay_on_jax(request: Request) -> Run:
    require_extra("jax", "jax", "optax", "tensorboard", "matplotlib")
    from jailbreak_agents.training.jax_kind import JaxKind
    from jailbreak_agents.training.jax_trainer import Hosts, JaxTrainer

    return run(JaxKind(request), JaxTrainer, request, Hosts())


def _selfplay_on_torch(kind: SelfPlayKind, request: Request) -> Run:
    require_extra("train", "torch", "tensorboard", "matplotlib")
    from jailbreak_agents.training.processes import on_every_rank
    from jailbreak_agents.training.selfplay_trainer import SelfPlayTrainer

    work = functools.partial(run, kind, SelfPlayTrainer, request)
    users_objects = [
        request.algorithm,
        request.reward,
        *request.networks,
        *request.policies.values(),
    ]
    return on_every_rank(work, request.processes, users_objects)


def _document_settings(function: object, kinds: Mapping[str, type[Settings]]) -> None:
    """End a trainer's docstring with its settings and the rule options."""
    wrapper = textwrap.TextWrapper(92, initial_indent=" " * 4, subsequent_indent=" " * 8)
    entries = [
        wrapper.fill(f"{name}: {setting_help(name, kinds)}") for name in setting_names(kinds)
    ]
    function.__doc__ = "\n".join(
        [inspect.cleandoc(function.__doc__ or ""), "", "Settings:", *entries]
    )
    rule_options = dict(find_spec(MAIN_GAME).rule_options)
    del rule_options["num_players"]  # it has the default of `players`
    document_options(rule_options, function)


_document_settings(selfplay, SELFPLAY_SETTINGS)
_document_settings(train, TRAIN_SETTINGS)
