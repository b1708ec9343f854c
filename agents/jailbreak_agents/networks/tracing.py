"""Any network as the content of an ONNX file, which must answer as the original does."""

import copy
import io
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from jailbreak_agents.networks import modules, onnx_file, user_module
from jailbreak_agents.networks.inputs import TEMPERATURE, Tensors, input_arrays
from jailbreak_agents.networks.policy import NetworkPolicy, TrainedPolicy
from jailbreak_env.engine.batch import Batch
from jailbreak_env.engine.policy import Baseline
from jailbreak_env.engine.view import Views
from jailbreak_env.support.errors import describe_exception

OPSET = 18
# How many decisions the check asks about at once, by how many moves their games are old.
CHECKS = {0: 2, 1: 1, 9: 7, 40: 32}


def as_onnx(policy: Any) -> bytes:
    try:
        return _checked_file(policy, batched=True)
    except ValueError:  # a trace takes `len(x)` for a constant, which is right if it stays 1
        return _checked_file(policy, batched=False)


def _checked_file(policy: Any, batched: bool) -> bytes:
    graph = _Graph(policy).eval()
    spec, positions = policy._spec, list(_positions(policy))
    example = positions[-1] if batched else positions[-1][:1]
    seen = example.observation, example.action_mask, policy._histories(example)
    training = policy.training
    facts = onnx_file.Facts(
        game=spec.name,
        environment=spec.env_id,
        network=graph.design.as_json(),
        reward=policy.reward,
        sampled=not policy.deterministic,
        batched=batched,
        training={k: v for k, v in training.items() if k not in ("evaluations", "answers")},
    )
    content = onnx_file.with_facts(graph.trace(input_arrays(graph.design, *seen)[0]), facts)
    exported = onnx_file.OnnxPolicy(content)
    for views in positions:
        for found, wanted in zip(_answers(exported, views), _answers(policy, views), strict=True):
            margin = graph.tolerance * np.abs(wanted).max() + 1e-5
            if not np.allclose(found, wanted, rtol=0, atol=margin):
                raise ValueError(
                    "its ONNX graph answers otherwise than it does. A graph keeps no memory, draws "
                    "no random numbers, and cannot follow Python or NumPy code that looks at a "
                    "tensor's values: write such a branch with torch.where"
                )
    return content


def _positions(policy: Any) -> Iterator[Views]:
    """Decisions in random play, at every table size."""
    spec, mover = policy._spec, Baseline("random", 0)
    options = {"game": spec.name, "history": policy._design.history, "seed": 0}
    for players in spec.table_sizes:
        batch = Batch(max(CHECKS.values()), num_players=players, **options)
        batch.reset()
        for moves in range(max(CHECKS) + 1):
            if moves in CHECKS:
                yield batch.views(slice(CHECKS[moves]))
            batch.step(mover.act_batch(batch.views()))


def _answers(policy: Any, views: Views) -> tuple[np.ndarray, np.ndarray]:
    """How far each legal move's logit lies below the best, and the values."""
    odds, values = policy.assess_batch(views)
    odds = odds / odds.max(axis=1, keepdims=True)
    return np.log(odds[views.action_mask != 0] + 1e-30), values


class _Graph(nn.Module):
    """Any network of a policy, in 32-bit floats and with the inputs and outputs of the file."""

    def __init__(self, policy: Any) -> None:
        super().__init__()
        if not isinstance(policy, TrainedPolicy) or isinstance(policy, onnx_file.OnnxPolicy):
            raise ValueError(
                "only a run, a champion, a torch network or a MaskablePPO model can be"
            )
        self.design, self.tolerance = policy._design, user_module.TOLERANCE
        self.network: Any
        if isinstance(policy, NetworkPolicy):
            self.network = _in_torch(policy)
        elif isinstance(policy, user_module.UserPolicy):
            module = copy.deepcopy(policy.module).float()
            self.network = user_module.UserNetwork(module, policy._spec, self.design)
            self.tolerance = policy.network.tolerance
        else:  # an SB3 model, whose MovePolicy holds one of our networks
            theirs = policy.network  # type: ignore[attr-defined]
            self.network = theirs.network if self.design.features else _Model(theirs)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        scores, values = self.network.score_moves(dict(zip(self.names, tensors, strict=True)))
        return scores / TEMPERATURE if self.design.values_moves else scores, values[:, 0]

    def trace(self, example: Tensors) -> onnx.ModelProto:
        """As ONNX. Torch's newer exporter takes many seconds, and needs another package."""
        self.names, file = list(example), io.BytesIO()
        sizes = {name: {0: f"{name}_rows"} for name in [*example, *onnx_file.OUTPUTS]}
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


def _mend_attention(graph: onnx.GraphProto) -> None:
    """Where every event is masked, torch's attention gives weights of 0, and ONNX's softmax NaN."""
    graph.initializer.append(onnx.numpy_helper.from_array(np.zeros((), np.float32), "no_weight"))
    for place, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Softmax":
            mended = node.output[0]
            node.output[0], is_nan = (raw := f"{mended}/raw"), f"{mended}/is_nan"
            choice = onnx.helper.make_node("Where", [is_nan, "no_weight", raw], [mended])
            graph.node.insert(place + 1, onnx.helper.make_node("IsNaN", [raw], [is_nan]))
            graph.node.insert(place + 2, choice)


class _Model(nn.Module):
    """A policy of Stable-Baselines3's own, such as an MlpPolicy."""

    def __init__(self, policy: Any) -> None:
        super().__init__()
        self.policy = policy

    def score_moves(self, inputs: modules.Inputs) -> tuple[Tensor, Tensor]:
        parts = {name: inputs[name] for name in ("observation", "history") if name in inputs}
        seen = parts if "history" in parts else parts["observation"]
        logits = self.policy.get_distribution(seen).distribution.logits
        return modules.legal_entries(logits, inputs), self.policy.predict_values(seen)


def _in_torch(policy: NetworkPolicy) -> modules.Network:
    """A stored stack may have any depth, so each takes the place of a new network's."""
    design, weights = policy._design, policy._weights
    kind = modules.AfterstateNetwork if design.values_moves else modules.PolicyNetwork
    with torch.random.fork_rng([]):
        network = kind(policy._spec, design, [1], [1])
        for name, _ in list(network.named_children()):
            setattr(network, name, stack := nn.ModuleList())
            while (matrix := weights.get(f"{name}.{len(stack)}.weight")) is not None:
                stack.append(nn.Linear(matrix.shape[1], len(matrix)))
    modules.set_weights(network, {name: weights[name] for name in network.state_dict()})
    return network
