"""An exported network: an ONNX file with its facts, which onnxruntime plays without torch.

The graph takes those of `input_arrays` that it uses, and gives a logit for each legal move and a
value for each decision. The facts are JSON, in the file's metadata.
"""

import functools
import hashlib
import os
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message

import jailbreak_env
from jailbreak_agents.networks.checkpoint import MOST_WEIGHT_BYTES, pop_game
from jailbreak_agents.networks.inputs import Design, Moves, input_arrays, list_moves
from jailbreak_agents.networks.trained import TrainedPolicy, weights_digest
from jailbreak_env.engine.spec import find_spec
from jailbreak_env.engine.view import Views
from jailbreak_env.support.files import parse_json

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or importing it reports to Microsoft
import onnxruntime

MARK = "jailbreak-env"  # the producer, and the key of our metadata
VERSION = 1
OUTPUTS = ["move_logits", "values"]
_UNSUMMED = "sha256:" + "0" * 64  # stands in the checksum's place while that is worked out


class Facts(msgspec.Struct, kw_only=True):
    """What the file's metadata says beside the graph."""

    version: int = VERSION
    game: str
    environment: str
    network: dict[str, Any]  # a `Design`: features, mirror and history
    reward: str
    sampled: bool
    batched: bool = True  # else the graph takes one decision at a time
    training: dict[str, Any]  # as in a checkpoint
    checksum: str = _UNSUMMED  # of the whole file


class OnnxPolicy(TrainedPolicy):
    """Runs on one thread of the CPU. Raises ValueError unless `content` is a whole file of ours."""

    stateless = True

    def __init__(self, content: bytes, seed: int | None = None) -> None:
        facts = _read_facts(content)
        design = Design.from_json(facts.network)
        super().__init__(find_spec(facts.game), design, {}, seed, deterministic=not facts.sampled)
        self._content = content
        self._facts = facts
        self.reward = facts.reward
        self.training = facts.training
        self.reads_history = design.history > 0
        self._input_names = [each.name for each in self._session.get_inputs()]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    @property
    def digest(self) -> str:
        """A SHA-256 of the file, and of whether it samples."""
        return weights_digest([self._facts.checksum, self.deterministic], {})

    @functools.cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        options.log_severity_level = 4  # its errors are raised too
        try:
            return onnxruntime.InferenceSession(self._content, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors have no base class of their own
            raise ValueError(f"onnxruntime cannot load its graph: {error}") from None

    def _score_views(self, views: Views) -> tuple[Moves, np.ndarray, np.ndarray]:
        if self._facts.batched:
            return self._run(views)
        singly = (self._run(views[row : row + 1]) for row in range(len(views)))
        _, logits, values = zip(*singly, strict=True)
        return list_moves(views.action_mask), np.concatenate(logits), np.concatenate(values)

    def _run(self, views: Views) -> tuple[Moves, np.ndarray, np.ndarray]:
        histories = self._histories(views)
        arrays, moves = input_arrays(self.design, views.observation, views.action_mask, histories)
        try:
            inputs = {name: arrays[name] for name in self._input_names}
            logits, values = self._session.run(OUTPUTS, inputs)
        except Exception as error:
            raise ValueError(f"onnxruntime cannot run the graph: {error}") from None
        if (logits.shape, values.shape) != (moves.rows.shape, (len(views),)):
            raise ValueError("the graph does not give a logit a move and a value a decision")
        if np.isnan(logits).any():
            raise ValueError("the graph returned NaN: it is not finite")
        return moves, logits, values


def read(path: Path, seed: int | None = None) -> OnnxPolicy:
    """The policy in a file that `export` wrote. `seed` is that of its samples."""
    try:
        _check_size(path.stat().st_size)
        return OnnxPolicy(path.read_bytes(), seed)
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None


def with_facts(model: onnx.ModelProto, facts: Facts) -> bytes:
    """The content of a file, from what torch exported."""
    model.producer_name = MARK
    model.producer_version = jailbreak_env.__version__
    model.metadata_props.add(key=MARK, value=msgspec.json.encode(facts).decode())
    content = model.SerializeToString()
    _check_size(len(content))
    return content.replace(_UNSUMMED.encode(), _checksum(content).encode())


def _read_facts(content: bytes) -> Facts:
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        raise ValueError("it is truncated, or not an ONNX file") from None
    if _refers_outside(model):
        raise ValueError("it refers to external data, and no other file is ever read")
    text = {entry.key: entry.value for entry in model.metadata_props}.get(MARK)
    if text is None:
        raise ValueError(
            "it does not say what its inputs are: it is truncated, or `jailbreak export` did not "
            "write it"
        )
    try:
        stored = msgspec.convert(parse_json(text), dict)
        pop_game(dict(stored), VERSION)
        facts = msgspec.convert(stored, Facts)
    except msgspec.ValidationError as error:
        raise ValueError(f"its facts are malformed: {error}") from None
    unsummed = content.replace(facts.checksum.encode(), _UNSUMMED.encode(), 1)
    if facts.checksum != _checksum(unsummed):
        raise ValueError("it is corrupt, or was changed since its export: its checksum differs")
    return facts


def _refers_outside(part: Message) -> bool:
    """Tensors can lie anywhere: in the graph, its nodes, their subgraphs, and functions."""
    if isinstance(part, onnx.TensorProto):
        return part.data_location == part.EXTERNAL or bool(part.external_data)
    for field, value in part.ListFields():
        if field.message_type:
            children = [value] if isinstance(value, Message) else value
            if any(map(_refers_outside, children)):
                return True
    return False


def _checksum(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _check_size(size: int) -> None:
    if size > MOST_WEIGHT_BYTES:
        raise ValueError(f"it is larger than the limit of {MOST_WEIGHT_BYTES:,} bytes")
