"""The readers of checkpoints and configs give a correct value or a clear error."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import strategies as st

import jailbreak_agents
from fuzzing import VALUES, check_message, damaged, fuzz, spliced
from jailbreak_agents.algorithms import PPO, TD
from jailbreak_agents.training.kinds import TrainSettings
from jailbreak_agents.training.request import read_config
from jailbreak_env import Game

pytestmark = pytest.mark.slow

DATA = Path(__file__).parents[1] / "data"
CONFIG = b"""\
players = [2]
steps = 20_000
learning-rate = 1e-3
layers = "64, 64"
reward = "win"
[options]
rounds = 1
pass_on_empty_tunnel = true
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@pytest.fixture(scope="module", params=["train", "selfplay"])
def checkpoint(request):
    source = DATA / f"checkpoint-v1-{request.param}"
    description = json.loads((source / "checkpoint.json").read_text())
    return description, (source / "weights.safetensors").read_bytes()


def plays_or_is_refused(folder, description, weights):
    (folder / "checkpoint.json").write_bytes(description)
    (folder / "weights.safetensors").write_bytes(weights)
    try:
        policy = jailbreak_agents.load(folder)
    except ValueError as error:
        check_message(error)
        return False
    game = Game(2, seed=0)
    assert policy.act(game.view(0)) in game.legal_actions()
    return True


def test_descriptions(folder, checkpoint):
    description, weights = checkpoint
    as_text = damaged([description]).map(json.dumps).map(str.encode)
    texts = as_text | spliced(json.dumps(description).encode())
    fuzz(texts, lambda text: plays_or_is_refused(folder, text, weights))


@st.composite
def refitted(draw, weights):
    """A sound safetensors file in which one tensor is missing, or of another shape or type."""
    tensors = safetensors.numpy.load(weights)
    name = draw(st.sampled_from(sorted(tensors)))
    tensor = tensors.pop(name)
    shapes = [tensor.T, tensor[:0], tensor[1:], tensor[None], tensor.ravel(), np.float32(1)]
    types = [tensor.astype(kind) for kind in (np.float16, np.float64, np.int8, bool, np.complex64)]
    values = [tensor + np.nan, tensor + np.inf, tensor.astype(float) + 1e300, tensor * 0 + 3e38]
    choices = [*shapes, *types, *values]
    if (choice := draw(st.integers(0, len(choices)))) < len(choices):
        tensors[name] = np.array(choices[choice], order="C")
    return safetensors.numpy.save(tensors)


@pytest.mark.filterwarnings("error:.*(in cast|Casting)")
@pytest.mark.filterwarnings("ignore:.* encountered in (matmul|add)")
def test_weights(folder, checkpoint):
    description, weights = checkpoint

    def plays_once_signed(changed):
        plays = plays_or_is_refused(folder, json.dumps(description).encode(), changed)
        assert plays == (changed == weights)
        # With the checksum put right, the damage reaches the checks behind it.
        signed = {**description, "weights_sha256": hashlib.sha256(changed).hexdigest()}
        return plays_or_is_refused(folder, json.dumps(signed).encode(), changed)

    fuzz(spliced(weights) | refitted(weights), plays_once_signed)


def settles_or_is_refused(kind, read):
    try:
        settings = kind.of(read())
    except ValueError as error:
        check_message(error)
        return False
    assert kind.of(json.loads(json.dumps(settings.as_json(), allow_nan=False))) == settings
    assert settings.spec.game_type(**settings.table(settings.players[0])).legal_actions()
    return True


@pytest.mark.parametrize("kind", [TrainSettings, PPO.Settings, TD.Settings])
def test_settings(kind):
    valid = kind(options={"rounds": 2}).as_json()
    single = st.dictionaries(st.sampled_from(list(valid)), VALUES, max_size=2)
    several = damaged([valid]).filter(lambda values: isinstance(values, dict))
    fuzz(several | single, lambda values: settles_or_is_refused(kind, lambda: values))


def test_configs(folder):
    def settles(content):
        (folder / "config.toml").write_bytes(content)
        return settles_or_is_refused(TrainSettings, lambda: read_config(folder / "config.toml"))

    fuzz(spliced(CONFIG), settles)
