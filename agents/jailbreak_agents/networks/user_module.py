"""The user's own `torch.nn.Module`: built, held to its contract, recognised, and played."""

import contextlib
import copy
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from jailbreak_agents.networks.checkpoint import Checkpoint
from jailbreak_agents.networks.inputs import (
    NO_HISTORY,
    TEMPERATURE,
    Design,
    Moves,
    Tensors,
    input_arrays,
)
from jailbreak_agents.networks.modules import (
    Inputs,
    MoveHead,
    Network,
    as_array,
    as_inputs,
    best_scores,
    legal_entries,
    set_weights,
)
from jailbreak_agents.networks.policy import TrainedPolicy, weights_digest
from jailbreak_agents.users_code import find_attribute, random_state_seeded
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import Views
from jailbreak_env.support.errors import brief, users_code

QUESTIONS = 8  # positions on which a checkpoint stores its network's answers
# How far answers may differ, as a share of the largest: on another device, or when compiled.
TOLERANCE, HALF_TOLERANCE = 3e-3, 5e-2  # the second for 16-bit weights

_LIBRARIES = ("torch.", "jailbreak_agents.")
_Tables = Annotated[list[dict[str, Any]], msgspec.Meta(min_length=1)]


def code_name(code: Any) -> str:
    """A class or a function as "module:attr", or an object by its class."""
    if isinstance(code, str):
        return code
    named = code if hasattr(code, "__qualname__") else type(code)
    return f"{named.__module__}:{named.__qualname__}"


def short_name(name: str) -> str:
    """What is left of a `code_name` when its class moves."""
    return name.replace(":", ".").rpartition(".")[2]


def build(network: Any) -> nn.Module:
    """A new module from a class, a function of no arguments, a module to copy, or "module:attr"."""
    maker = find_attribute(network) if isinstance(network, str) else network
    if isinstance(maker, nn.Module):
        return copy.deepcopy(maker).cpu()
    with users_code(f"the network {code_name(network)} is built with no arguments, and that"):
        module = maker() if callable(maker) else maker
    if not isinstance(module, nn.Module):
        raise ValueError(f"network must be a torch.nn.Module's class, not {brief(maker)}")
    return module


def has_move_head(module: nn.Module) -> bool:
    return any(isinstance(part, MoveHead) for part in module.modules())


class UserNetwork(Network):
    """Gives the user's module the outputs of our networks, after checking its own."""

    def __init__(self, module: nn.Module, spec: GameSpec, design: Design) -> None:
        super().__init__()
        self.module, self.design, self.num_actions = module, design, spec.num_actions
        dtypes = {each.dtype for each in module.parameters() if each.is_floating_point()}
        self.tolerance = HALF_TOLERANCE if dtypes & {torch.bfloat16, torch.float16} else TOLERANCE
        self._dtype = dtypes.pop() if len(dtypes) == 1 else torch.float32  # of its inputs

    @property
    def stored(self) -> nn.Module:
        return self.module

    def score_moves(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        count = inputs["observation"].shape[0]
        given = {k: v for k, v in inputs.items() if self.design.features or "move_" not in k}
        given = {k: v.to(self._dtype) if v.is_floating_point() else v for k, v in given.items()}
        with _attention_as_in_training():
            outputs = self.module(given)
        parts = outputs if isinstance(outputs, tuple | list) else [outputs]
        found = [list(part.shape) if isinstance(part, Tensor) else brief(part) for part in parts]
        if found != [[count, self.num_actions], [count]]:
            raise ValueError(
                f"the network {self.design.module} must return (logits, value) with the shapes "
                f"[n, {self.num_actions}] and [n], but for n = {count} it returned "
                f"{' and '.join(map(str, found[:4])) or 'nothing'}"
            )
        scores, values = legal_entries(parts[0].float(), inputs), parts[1].float()
        if self.design.move_values:  # as in a duelling network, both outputs make a move's value
            scores = scores + values.index_select(0, inputs["move_rows"])
            values = best_scores(scores, inputs)
        return scores, values[:, None]

    def hidden_matrices(self) -> list[Tensor]:
        """Every matrix but those of the outputs and embeddings."""
        return [
            parameter
            for part in self.module.modules()
            if not isinstance(part, MoveHead | nn.Embedding | nn.EmbeddingBag)
            for name, parameter in part.named_parameters(recurse=False)
            if "weight" in name
            and parameter.ndim == 2
            and len(parameter) not in (1, self.num_actions)
        ]

    def try_out(self, inputs: Inputs) -> None:
        """Refuse a module that cannot be trained. This pass also gives lazy layers their size."""
        scores, values = self.score_moves(inputs)
        if not (scores.requires_grad or values.requires_grad):
            raise ValueError(
                f"the outputs of {self.design.module} depend on no trainable parameter"
            )
        if not (scores.isfinite().all() and values.isfinite().all()):
            cause = (
                ". A game's first history is all padding, and attention that masks every event "
                "gives NaN: leave the last row of the history unmasked"
            )
            raise ValueError(
                f"the network {self.design.module} returns values that are not finite before any "
                f"training{cause if self.design.history else ''}"
            )

    @torch.no_grad()
    def answers(self, spec: GameSpec, tables: Sequence[Mapping[str, Any]]) -> list[list[float]]:
        """Its scores and its values in a few positions, which are fixed by the tables' options."""
        inputs = as_inputs(_questions(spec, self.design, tables), next(self.parameters()).device)
        with random_state_seeded(0):
            outputs = self.eval().score_moves(inputs)
        return [output.nan_to_num().flatten().tolist() for output in outputs]


class UserPolicy(TrainedPolicy):
    """The user's own network, on the CPU, in evaluation mode and not compiled."""

    def __init__(
        self,
        maker: Any,
        spec: GameSpec,
        design: Design,
        weights: Tensors,
        seed: int | None = None,
        deterministic: bool = True,
    ) -> None:
        super().__init__(spec, design, weights, seed, deterministic)
        with torch.random.fork_rng([]):
            built = build(maker)
        self.module: nn.Module = getattr(built, "_orig_mod", built)
        set_weights(self.module, self._weights)
        self.network = UserNetwork(self.module, spec, design).eval()

    @property
    def digest(self) -> str:
        """A SHA-256 of the design, the module's weights as they now are, and its classes' code."""
        kinds = dict.fromkeys(type(part) for part in self.module.modules())
        code = [_source(kind) for kind in kinds if not kind.__module__.startswith(_LIBRARIES)]
        weights = {name: as_array(value) for name, value in self.module.state_dict().items()}
        return weights_digest([super().digest, repr(self.module), code], weights)

    @torch.no_grad()
    def _score_views(self, views: Views) -> tuple[Moves, np.ndarray, np.ndarray]:
        seen = views.observation, views.action_mask, self._histories(views)
        arrays, moves = input_arrays(self._design, *seen)
        scores, values = self.network.score_moves(as_inputs(arrays))
        if scores.isnan().any():
            raise ValueError(f"the network {self._design.module} returned NaN: it is not finite")
        logits = scores / TEMPERATURE if self._design.move_values else scores
        return moves, logits.numpy(), values[:, 0].detach().numpy()


def recognise(makers: Sequence[Any], checkpoint: Checkpoint) -> Any:
    """The one among these that builds the network which a checkpoint was trained with."""
    spec, design, training = checkpoint.spec, checkpoint.design, checkpoint.training
    stored, refusals = design.module, []
    for maker in sorted(makers, key=lambda each: short_name(code_name(each)) != short_name(stored)):
        try:
            network = UserPolicy(maker, spec, design, checkpoint.weights).network
            if "answers" in training:
                _check_answers(code_name(maker), network, spec, training)
            elif short_name(stored) not in map(short_name, map(code_name, (maker, network.module))):
                raise ValueError(
                    f"it was trained with the network {brief(stored)}, not {code_name(maker)}. If "
                    "that class has only been renamed, give it under its old name"
                )
        except ValueError as error:
            refusals.append(error)
        else:
            return maker
    raise refusals[0]


def _check_answers(
    name: str, network: UserNetwork, spec: GameSpec, training: Mapping[str, Any]
) -> None:
    try:
        tables = msgspec.convert(training.get("options"), _Tables)
        stored = msgspec.convert(training["answers"], tuple[list[float], list[float]])
    except msgspec.ValidationError:
        raise ValueError("its options or answers are malformed") from None
    with users_code(f"the network {name}", among_ours=True):
        found = network.answers(spec, tables)
    for now, then in zip(found, stored, strict=True):
        margin = max(map(abs, now)) * network.tolerance
        if len(now) != len(then) or not np.allclose(now, then, rtol=0, atol=margin + 1e-7):
            raise ValueError(
                f"with its weights, {name} does not answer as the network that was trained, "
                f"{brief(network.design.module)}. It is another class, or was edited since, or "
                "depends on something that its state_dict lacks. Give the class as it was, or "
                "train it anew in another folder"
            )


def _questions(spec: GameSpec, design: Design, tables: Sequence[Mapping[str, Any]]) -> Tensors:
    """Checkpoints hold the answers to these, so they must never change."""
    views = []
    for seed in range(QUESTIONS):
        game = spec.game_type(**spec.check_options(tables[seed % len(tables)]), seed=seed)
        for turn in range(2 + 4 * seed):
            view, legal = game.view(game.to_move), game.legal_actions()
            game.step(legal[7 * turn % len(legal)])
            if game.is_over:
                break
        views.append(view)
    observations = np.array([view.observation for view in views])
    masks = np.array([view.action_mask for view in views])
    events = [view.history_array(design.history) for view in views if design.history]
    return input_arrays(design, observations, masks, np.array(events) if events else NO_HISTORY)[0]


@contextlib.contextmanager
def _attention_as_in_training() -> Iterator[None]:
    """In evaluation mode torch has a shortcut, which gives NaN where every event is masked."""
    before = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(before)


def _source(kind: Any) -> list[str]:
    """A class's methods as text. Those typed at a prompt have no source, only compiled code."""
    try:
        return [inspect.getsource(kind)]
    except (OSError, TypeError):
        codes = [each.__code__ for each in vars(kind).values() if inspect.isfunction(each)]
        constants = [c for code in codes for c in code.co_consts if not inspect.iscode(c)]
        return [repr(constants), *(f"{code.co_code.hex()} {code.co_names}" for code in codes)]
