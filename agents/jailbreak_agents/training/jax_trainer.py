"""Runs the JAX learner on every device, and puts its state into checkpoints and back."""

import contextlib
import datetime
from collections.abc import Iterator
from typing import Any

import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import jax
from jailbreak_agents.algorithms.jax_settings import JaxSettings
from jailbreak_agents.algorithms.ranks import LostRankError, Ranks
from jailbreak_agents.jax.network import Network, Weights, network_of
from jailbreak_agents.jax.ppo import DEVICES, LEARNER, PPO, Learner, Opponent
from jailbreak_agents.networks.inputs import Tensors
from jailbreak_agents.training.jax_kind import devices_of
from jailbreak_agents.training.start import OPPONENTS, TRAINING, Start
from jailbreak_agents.training.trainer import Trainer
from jailbreak_env.jax import BatchState
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.support.notice import SlowWorkNotice
from jax import Array

ON_ALL = PartitionSpec()
ON_EACH = PartitionSpec(DEVICES)  # along a first axis, which has one entry for each device
WEIGHTS, GAMES, UPDATES = range(3)  # streams of the training seed
# cuBLAS adds a layer's bias and applies ReLU within its product, and Triton's kernels do not.
GPU_OPTIONS = {"xla_gpu_enable_triton_gemm": False}
COMPILING = SlowWorkNotice("Compiling the learner for these settings. Training begins after that.")


class Hosts(Ranks):
    """The processes that `jax.distributed.initialize` has joined. Without it there is one."""

    def __init__(self) -> None:
        super().__init__(jax.process_index(), jax.process_count())

    def exchange(self, message: bytes, timeout: datetime.timedelta) -> list[bytes]:
        """JAX watches the hosts itself, and ends them all when one is lost."""
        try:
            sizes = process_allgather(np.int32(len(message)))
            # Each new length is compiled for, so lengths are rounded up to a power of two.
            padded = message.ljust(1 << int(sizes.max()).bit_length())
            rows = process_allgather(np.frombuffer(padded, np.uint8))
        except jax.errors.JaxRuntimeError as error:
            reason = str(error).partition("\n")[0]
            raise LostRankError(f"another host was lost; resume=True goes on ({reason})") from None
        return [row[:size].tobytes() for row, size in zip(rows, sizes, strict=True)]


class JaxTrainer(Trainer):
    """Each device has its own games, and a copy of all else."""

    _past: list[Weights]  # snapshots of the network, oldest first

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        settings = start.plan.settings
        assert isinstance(settings, JaxSettings)
        self._settings = settings
        self._mesh = Mesh(devices_of(settings.device), [DEVICES])

        frozen, shares = _frozen_opponents(start)
        pool_size = settings.pool_size if settings.seats_of_past else 0
        shares = [share * (1 - settings.seats_of_past) for share in shares]
        shares += [settings.seats_of_past / pool_size for _ in range(pool_size)]
        designs = [start.plan.design, *(opponent.network.design for opponent in frozen)]
        history = max(design.history for design in designs)
        algorithm: Any = start.plan.algorithm or PPO
        self._ppo = algorithm(settings, start.plan.design, _seating(start, shares), history)

        with _memory_explained(), COMPILING.during_work():
            self._frozen = self._on_all(frozen)
            self._restore(pool_size)
            self._games = self._compile(self._new_games, ON_ALL, ON_EACH)(self._key(GAMES))
            specs = ON_ALL, ON_EACH, ON_ALL
            self._update = self._compile(self._update_on_device, specs, specs)
            # A trial, whose result is dropped, compiles off the clock and shows that it all fits.
            self._decisions = int(self._call_update(0)[2]["decisions"])

    @property
    def decisions(self) -> int:
        """Those of the latest update. Opponents' decisions do not count."""
        return self._decisions

    def learn(self, progress: float) -> dict[str, float]:
        with _memory_explained():
            self._learner, self._games, metrics = self._call_update(progress)
        self._decisions = int(metrics.pop("decisions"))
        since_snapshot = self.start.ledger.steps % self._settings.snapshot_every + self._decisions
        if self._past and since_snapshot >= self._settings.snapshot_every:
            self._past = [*self._past[1:], self._learner.weights]
        return {f"train/{name}": float(value) for name, value in metrics.items()}

    def weights(self) -> Tensors:
        return jax.device_get(dict(self._learner.weights))

    def state(self) -> Tensors:
        state = {"optimizer": self._learner.optimizer, "past": self._past}
        tensors: Tensors = {}
        for path, leaf in jax.tree.leaves_with_path(jax.device_get(state)):
            name = _name(path)
            if not np.array_equal(tensors.setdefault(name, leaf), leaf, equal_nan=True):
                raise ValueError(f"a checkpoint cannot hold two different states called {name}")
        return tensors

    def _restore(self, pool_size: int) -> None:
        """Take over the weights and the state that the start has, and make the rest anew."""
        start = self.start
        weights = {
            name: np.asarray(tensor, np.float32)
            for name, tensor in start.weights.items()
            if not name.startswith("critic")  # of a warm start from the torch backend
        }
        if not weights:
            new_weights = jax.jit(lambda key: self._ppo.new_weights(_typed(key)))
            weights = jax.device_get(new_weights(self._key(WEIGHTS)))
        optimizer = jax.jit(lambda weights: self._ppo.optimizer(0.0).init(weights))(weights)
        state = {"optimizer": optimizer, "past": [weights] * pool_size}
        if start.state is not None:
            state = _filled(state, start.state)
        state = jax.device_get(state)
        self._learner = self._on_all(Learner(weights, state["optimizer"]))
        self._past = self._on_all(state["past"])

    def _call_update(self, progress: float) -> tuple[Learner, BatchState, dict[str, np.ndarray]]:
        design = self.start.plan.design
        past = [Opponent(Network(weights, design), np.False_) for weights in self._past]
        inputs = [*self._frozen, *past], self._key(UPDATES), np.float32(progress)
        learner, games, metrics = self._update(self._learner, self._games, inputs)
        return learner, games, jax.device_get(metrics)

    def _key(self, stream: int) -> np.ndarray:
        """The words of a key that depends on how far the run is, so a resume deals new games."""
        seed = derive_seed(self._settings.seed, TRAINING, stream, self.start.ledger.steps)
        return np.array(divmod(seed, 1 << 32), np.uint32)

    def _on_all(self, tree: Any) -> Any:
        return jax.device_put(tree, NamedSharding(self._mesh, ON_ALL))

    def _compile(self, function: Any, in_specs: Any, out_specs: Any) -> Any:
        sharded = jax.shard_map(
            function, mesh=self._mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False
        )
        on_gpu = self._mesh.devices[0].platform == "gpu"
        return jax.jit(sharded, compiler_options=GPU_OPTIONS if on_gpu else None)

    # These two run on each device, which sees a first axis of length 1.

    def _new_games(self, key: Array) -> BatchState:
        games = self._ppo.batch.init(_devices_own(key))
        return jax.tree.map(lambda array: array[None], games)

    def _update_on_device(
        self, learner: Learner, games: BatchState, inputs: tuple[list[Opponent], Array, Array]
    ) -> tuple[Learner, BatchState, dict[str, Array]]:
        opponents, key, progress = inputs
        games = jax.tree.map(lambda array: array[0], games)
        learner, games, metrics = self._ppo.update(
            learner, games, opponents, _devices_own(key), progress
        )
        return learner, jax.tree.map(lambda array: array[None], games), metrics


def _typed(words: Array) -> Array:
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def _devices_own(words: Array) -> Array:
    return jax.random.fold_in(_typed(words), jax.lax.axis_index(DEVICES))


def _frozen_opponents(start: Start) -> tuple[list[Opponent], list[float]]:
    """The opponent, or each member of a mixture, and its share of the opponents' seats."""
    if start.opponent is None:
        return [], []
    members = start.opponent.members or [start.opponent]
    shares = start.opponent.policy.weights if start.opponent.members else [1.0]
    try:
        networks = [network_of(member) for member in members]
    except ValueError as error:
        raise ValueError(f"{error}. Leave out backend to train against any policy") from None
    opponents = [
        Opponent(network, np.bool_(member.policy.deterministic))
        for member, network in zip(members, networks, strict=True)
    ]
    return opponents, list(shares)


def _seating(start: Start, shares: list[float]) -> np.ndarray:
    """Who plays each seat of each game: the learner, or the number of an opponent."""
    settings: Any = start.plan.settings
    seating = np.full((settings.games, max(settings.players)), LEARNER)
    if shares:
        rng = np.random.default_rng(derive_seed(settings.seed, OPPONENTS, start.ledger.steps))
        others = seating[: round(settings.games * settings.opponent_share), 1:]
        others[:] = rng.choice(len(shares), others.shape, p=shares)
    return seating


def _name(path: tuple[Any, ...]) -> str:
    """As "optimizer/mu/trunk.0.bias". How optax nests its states is left out, as it may change."""
    fields = [depth for depth, key in enumerate(path) if isinstance(key, jax.tree_util.GetAttrKey)]
    kept = (path[0], *path[fields[-1] :]) if fields else path
    return jax.tree_util.keystr(kept, simple=True, separator="/")


def _filled(blank: Any, stored: Tensors) -> Any:
    def leaf(path: tuple[Any, ...], expected: Array) -> np.ndarray:
        found = stored.get(_name(path))
        if found is None or found.shape != np.shape(expected):
            raise ValueError(f"the checkpoint's {_name(path)} does not fit this learner")
        return found

    return jax.tree.map_with_path(leaf, blank)


@contextlib.contextmanager
def _memory_explained() -> Iterator[None]:
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error) and "Out of memory" not in str(error):
            raise
        raise ValueError(
            "the device ran out of memory. A rollout takes most of it, so lower games, rollout or "
            "history, or stop other programs that use the device"
        ) from None
