"""Runs of `selfplay(backend="jax")`: what they refuse, and what they start from."""

import dataclasses
from typing import Any

import jax
from jailbreak_agents.algorithms import PPO as TorchPPO
from jailbreak_agents.algorithms.jax_settings import JaxOnCpu, JaxSettings
from jailbreak_agents.algorithms.settings import fields_of
from jailbreak_agents.jax import PPO
from jailbreak_agents.networks.checkpoint import FIRST_IS_TRAINED, Checkpoint
from jailbreak_agents.training.kinds import (
    JAX_SELFPLAY,
    Kind,
    Plan,
    algorithm_not_given,
    check_shape,
    is_default_network,
    settle,
    shape_of,
)
from jailbreak_agents.training.request import Request
from jailbreak_agents.users_code import MODULE_ATTR, find_attribute
from jailbreak_env.support.errors import brief

WARM_RATE_SHARE = 0.1  # of the learning rates of a run that starts from nothing


def devices_of(platform: object) -> list[jax.Device]:
    """Those of all hosts."""
    try:
        return jax.devices(str(platform) if platform else None)
    except RuntimeError:
        raise ValueError(
            f"JAX finds no device {brief(platform)}; it has {jax.default_backend()!r}. For a GPU, "
            "install JAX's own extra for it, as in pip install 'jax[cuda12]'"
        ) from None


class JaxKind(Kind):
    """Refuses a request that only the torch backend can meet."""

    def __init__(self, request: Request) -> None:
        self._algorithm = _own_algorithm(request)
        if self._algorithm is None:
            request.given.pop("algorithm", None)  # however it was spelled, ours is stored as "ppo"
        settings_type = (self._algorithm or PPO).Settings
        _refuse_torch_settings(request, settings_type)
        on_cpu = devices_of(request.given.get("device"))[0].platform == "cpu"
        defaults = _cpu_defaults(settings_type) if on_cpu else {}
        super().__init__(JAX_SELFPLAY, settings_type, defaults)

    def new(self, request: Request) -> Plan:
        return dataclasses.replace(super().new(request), algorithm=self._algorithm)

    def warm(self, request: Request, name: str, source: Checkpoint) -> Plan:
        """The source decides the network. The defaults are gentler, to keep what it knows."""
        design = source.design
        if design.module or design.features or not is_default_network(source.weights):
            raise ValueError(
                f"with backend='jax', warm_start needs a plain network such as champion-v3, and "
                f"{name} is none. Leave out backend to train on from it"
            )
        shape = shape_of(source)
        fresh: Any = settle(self.settings_type, self.defaults, {})
        gentle = {
            rate: getattr(fresh, rate) * WARM_RATE_SHARE for rate in ("muon_rate", "learning_rate")
        }
        gentle["entropy"] = request.given.get("final_entropy", fresh.final_entropy)
        settings = settle(self.settings_type, {**self.defaults, **gentle, **shape}, request.given)
        check_shape(settings, shape, name)
        return Plan(settings, dataclasses.replace(design, round_values=True), self._algorithm)

    def stored(self, request: Request, checkpoint: Checkpoint) -> Plan:
        was = str(checkpoint.settings.get("algorithm"))
        if was != "ppo" and request.algorithm is None:
            raise algorithm_not_given(request.folder, was)
        if (was == "ppo") != (self._algorithm is None):
            raise ValueError(
                f"the run in {request.folder} has algorithm = {was}, which cannot change"
            )
        return dataclasses.replace(super().stored(request, checkpoint), algorithm=self._algorithm)


def _own_algorithm(request: Request) -> Any:
    """The user's class, or None for ours."""
    found = request.algorithm
    if isinstance(found, str) and MODULE_ATTR.fullmatch(found):
        found = find_attribute(found)
    if found in (None, "ppo", PPO):
        return None
    settings_type = getattr(found, "Settings", object)
    if not (isinstance(found, type) and issubclass(settings_type, JaxSettings)):
        raise ValueError(
            "with backend='jax', algorithm is 'ppo', or a subclass or a copy of "
            f"jailbreak_agents.jax.PPO, not {brief(found)}. "
            "For a torch algorithm, leave out backend"
        )
    return found


def _cpu_defaults(settings_type: type[JaxSettings]) -> dict[str, Any]:
    """A default that the user's own settings change holds on every device, and is left out."""
    defaults = {}
    for name, field in fields_of(JaxSettings).items():
        on_cpu = fields_of(JaxOnCpu)[name].default
        if on_cpu != field.default and fields_of(settings_type)[name].default == field.default:
            defaults[name] = on_cpu
    return defaults


def _refuse_torch_settings(request: Request, settings_type: type[JaxSettings]) -> None:
    if request.processes > 1:
        raise ValueError(
            "backend='jax' uses every device from one process: leave out processes. For several "
            "hosts, call jax.distributed.initialize on each"
        )
    if request.trains_own_network:
        raise ValueError(
            f"network is a torch module: leave out backend to train it. {FIRST_IS_TRAINED}"
        )
    of_torch = fields_of(TorchPPO.Settings).keys() - fields_of(settings_type).keys() | {"threads"}
    for name in sorted(request.given.keys() & of_torch):
        raise ValueError(f"only the torch backend reads {name}: remove it, or leave out backend")
