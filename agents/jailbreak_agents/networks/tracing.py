"""Any network as the content of an ONNX file, which must answer as the original does."""

import copy
import io
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from jailbreak_agents.networks import modules, onnx_file, user_module
from jailbreak_agents.networks.inputs import TEMPERATURE, Design, Tensors, input_arrays
from jailbreak_agents.networks.trained import NetworkPolicy, TrainedPolicy
from jailbreak_env.engine.policy import Baseline, as_views
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import BaseView, Views
from jailbreak_env.support.errors import describe_exception

OPSET = 18
BATCH_SIZES = (1, 2, 7, 64)  # in which the check asks about a game's decisions, in turn


def as_onnx(policy: object) -> bytes:
    """The content of a policy's file. Raises ValueError if no file would answer as it does."""
    if not isinstance(policy, TrainedPolicy) or isinstance(policy, onnx_file.OnnxPolicy):
        raise ValueError("only a run, a champion, a torch network or a MaskablePPO model can be")
    batches = list(_test_batches(policy._spec))
    try:
        return _checked_file(policy, batches, batched=True)
    except ValueError:  # a trace takes `len(x)` for a constant, which is right if it stays 1
        return _checked_file(policy, batches, batched=False)


def _checked_file(policy: TrainedPolicy, batches: list[Views], batched: bool) -> bytes:
    graph = _Graph(policy).eval()
    example = max(batches, key=len)
    if not batched:
        example = example[:1]
    histories = policy._histories(example)
    inputs, _ = input_arrays(policy.design, example.observation, example.action_mask, histories)
    content = onnx_file.with_facts(graph.trace(inputs), _facts(policy, batched))

    exported = onnx_file.OnnxPolicy(content)
    for found, wanted in zip(_answers(exported, batches), _answers(policy, batches), strict=True):
        margin = graph.tolerance * np.abs(wanted).max() + 1e-5
        if not np.allclose(found, wanted, rtol=0, atol=margin):
            raise ValueError(
                "its ONNX graph answers otherwise than it does. A graph keeps no memory, draws "
                "no random numbers, and cannot follow Python or NumPy code that looks at a "
                "tensor's values: write such a branch with torch.where"
            )
    return content


def _facts(policy: TrainedPolicy, batched: bool) -> onnx_file.Facts:
    bulky = ("evaluations", "answers")
    return onnx_file.Facts(
        game=policy._spec.name,
        environment=policy._spec.env_id,
        network=policy.design.as_json(),
        reward=policy.reward,
        sampled=not policy.deterministic,
        batched=batched,
        training={name: value for name, value in policy.training.items() if name not in bulky},
    )


def _test_batches(spec: GameSpec) -> Iterator[Views]:
    """Every decision of two whole games at each table size: one of random play, one of better."""
    for players, baseline in itertools.product(spec.table_sizes, ("random", spec.yardstick)):
        views = _decisions(spec, players, Baseline(baseline, seed=0))
        sizes = itertools.cycle(BATCH_SIZES)
        while batch := list(itertools.islice(views, next(sizes))):
            yield as_views(batch)


def _decisions(spec: GameSpec, players: int, mover: Baseline) -> Iterator[BaseView]:
    game = spec.game_type(num_players=players, seed=0)
    while not game.is_over:
        view = game.view(game.to_move)
        yield view
        game.step(mover.act(view))


def _answers(policy: TrainedPolicy, batches: list[Views]) -> tuple[np.ndarray, np.ndarray]:
    """How far each legal move's logit lies below its decision's best, and each decision's value."""
    all_gaps = []
    all_values = []
    for views in batches:
        probabilities, values = policy.assess_batch(views)
        odds = probabilities / probabilities.max(axis=1, keepdims=True)
        all_gaps.append(np.log(odds[views.action_mask != 0] + 1e-30))
        all_values.append(values)
    return np.concatenate(all_gaps), np.concatenate(all_values)


class _Graph(nn.Module):
    """Any network of a policy, in 32-bit floats and with the inputs and outputs of the file."""

    def __init__(self, policy: TrainedPolicy) -> None:
        super().__init__()
        self.design: Design = policy.design
        self.tolerance = user_module.TOLERANCE
        self.network: modules.Network
        if isinstance(policy, NetworkPolicy):
            self.network = _in_torch(policy)
        elif isinstance(policy, user_module.UserPolicy):
            module = copy.deepcopy(policy.module).float()
            self.network = user_module.UserNetwork(module, policy._spec, self.design)
            self.tolerance = policy.network.tolerance
        else:  # a Stable-Baselines3 model. A MovePolicy holds one of our networks
            sb3_policy = policy.network  # type: ignore[attr-defined]
            self.network = sb3_policy.network if self.design.features else _Sb3Network(sb3_policy)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        # The exporter has just turned this log on, and on a failure would print the whole graph.
        torch._C._jit_set_onnx_log_enabled(False)
        with _RmsNormInSteps():
            scores, values = self.network.score_moves(dict(zip(self.names, tensors, strict=True)))
        logits = scores / TEMPERATURE if self.design.scores_are_values else scores
        return logits, values[:, 0]

    def trace(self, example: Tensors) -> onnx.ModelProto:
        """As ONNX. Torch's newer exporter takes many seconds, and needs another package."""
        self.names = list(example)
        sizes = {name: {0: f"{name}_rows"} for name in [*example, *onnx_file.OUTPUTS]}
        file = io.BytesIO()
        try:
            with warnings.catch_warnings(action="ignore"), torch.no_grad():  # the check decides
                torch.onnx.export(
                    self,
                    tuple(modules.as_inputs(example).values()),
                    file,  # type: ignore[arg-type]
                    input_names=self.names,
                    output_names=onnx_file.OUTPUTS,
                    dynamic_axes=sizes,
                    opset_version=OPSET,
                    dynamo=False,
                )
        except Exception as error:
            raise ValueError(f"torch's exporter {describe_exception(error)}") from error
        model = onnx.load_model_from_string(file.getvalue())
        _mend_attention(model.graph)
        return model


class _RmsNormInSteps(TorchFunctionMode):
    """Computes `rms_norm` by simpler operations, since the exporter does not know it."""

    def __torch_function__(
        self, function: Callable, _types: object, args: Sequence = (), kwargs: dict | None = None
    ) -> Any:
        if function in (nn.functional.rms_norm, torch.rms_norm):
            function = _rms_norm
        return function(*args, **(kwargs or {}))


def _rms_norm(
    input: Tensor,  # torch's names, since a caller may use keywords
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    if eps is None:
        eps = torch.finfo(input.dtype).eps
    last_axes = list(range(-len(normalized_shape), 0))
    normalized = input * torch.rsqrt((input * input).mean(last_axes, keepdim=True) + eps)
    return normalized if weight is None else normalized * weight


def _mend_attention(graph: onnx.GraphProto) -> None:
    """Where every event is masked, torch's attention gives weights of 0, and ONNX's softmax NaN."""
    graph.initializer.append(onnx.numpy_helper.from_array(np.zeros((), np.float32), "no_weight"))
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Softmax":
            mended = node.output[0]
            raw = f"{mended}/raw"
            is_nan = f"{mended}/is_nan"
            node.output[0] = raw
            choice = onnx.helper.make_node("Where", [is_nan, "no_weight", raw], [mended])
            graph.node.insert(index + 1, onnx.helper.make_node("IsNaN", [raw], [is_nan]))
            graph.node.insert(index + 2, choice)


class _Sb3Network(modules.Network):
    """A policy of Stable-Baselines3's own, such as an MlpPolicy."""

    def __init__(self, policy: Any) -> None:
        super().__init__()
        self.policy = policy

    def score_moves(self, inputs: modules.Inputs) -> tuple[Tensor, Tensor]:
        observations: Tensor | modules.Inputs = inputs["observation"]
        if "history" in inputs:
            observations = {"observation": inputs["observation"], "history": inputs["history"]}
        logits = self.policy.get_distribution(observations).distribution.logits
        return modules.legal_entries(logits, inputs), self.policy.predict_values(observations)


def _in_torch(policy: NetworkPolicy) -> modules.Network:
    """One of our networks. Its stacks may have any depth, so each is rebuilt from the weights."""
    weights = policy.weights
    kind = modules.AfterstateNetwork if policy.design.scores_are_values else modules.PolicyNetwork
    with torch.random.fork_rng([]):
        network = kind(policy._spec, policy.design, [1], [1])
        for name, _ in list(network.named_children()):
            stack = nn.ModuleList()
            while f"{name}.{len(stack)}.weight" in weights:
                outputs, inputs = weights[f"{name}.{len(stack)}.weight"].shape
                stack.append(nn.Linear(inputs, outputs))
            setattr(network, name, stack)
    modules.set_weights(network, {name: weights[name] for name in network.state_dict()})
    return network
