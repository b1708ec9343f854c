import json
import random
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

import jailbreak_agents
from jailbreak_agents.entrants.registry import resolve
from jailbreak_agents.ladder.names import LADDER
from jailbreak_env import Game

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture
def checkpoint(tmp_path):
    return shutil.copytree(DATA / "checkpoint-v1-train", tmp_path / "checkpoint")


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes a module of the user's into the current folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield (tmp_path / "users_bot.py").write_text
    sys.modules.pop("users_bot", None)


def edit(checkpoint, **changes):
    path = checkpoint / "checkpoint.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("trainer", ["train", "selfplay"])
def test_a_version_1_checkpoint_plays_as_it_did(trainer):
    folder = DATA / f"checkpoint-v1-{trainer}"
    game, policy = Game(2, seed=0), jailbreak_agents.load(folder)
    moves = []
    while not game.is_over:
        moves.append(policy.act(game.view(game.to_move)))
        game.step(moves[-1])
    assert moves == json.loads((folder / "moves.json").read_text())


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"unknown policy 'champ'.*greedy.*champion, master"):
        jailbreak_agents.load("champ")


@pytest.mark.parametrize("name", ["weights.safetensors", "checkpoint.json"])
def test_a_truncated_file_says_so(checkpoint, name):
    path = checkpoint / name
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="truncated"):
        jailbreak_agents.load(checkpoint)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "format version is 2"),
        ({"environment": "jailbreak_env/Jailbreak-v9"}, "another environment version.*v9"),
        ({"game": "poker"}, "game must be one of"),
        ({"network": {"activation": "relu", "move_features": True, "mirror": False}}, "not fit"),
    ],
)
def test_a_foreign_checkpoint_says_so(checkpoint, changes, message):
    edit(checkpoint, **changes)
    with pytest.raises(ValueError, match=message):
        jailbreak_agents.load(checkpoint)


@pytest.mark.parametrize("name", ["champion", "heuristic", "greedy"])
def test_a_policy_of_another_game_is_refused_at_once(name):
    with pytest.raises(ValueError, match="Hunt"):
        gymnasium.make("jailbreak_env/Hunt-v0", opponents=name)


def test_a_zip_is_not_unpickled_unasked(tmp_path):
    (tmp_path / "model.zip").write_bytes(b"not a zip")
    with pytest.raises(ValueError, match="--allow-pickle"):
        jailbreak_agents.load(tmp_path / "model.zip")
    with pytest.raises(ValueError, match="not a MaskablePPO model"):
        jailbreak_agents.load(tmp_path / "model.zip", allow_pickle=True)


def test_module_attr_in_the_current_folder(module):
    module(
        "class Nth:\n"
        "    def __init__(self, seed): self.seed = seed\n"
        "    def act(self, view): return view.legal_actions()[self.seed]\n"
        "def first(observation, mask): return int(mask.argmax())\n"
    )
    game = Game(seed=0)
    assert (
        jailbreak_agents.load("users_bot:Nth", seed=2).act(game.view(0)) == game.legal_actions()[2]
    )
    assert jailbreak_agents.load("users_bot:first").act(game.view(0)) == game.legal_actions()[0]
    with pytest.raises(ValueError, match=r"users_bot:absent.*no attribute"):
        jailbreak_agents.load("users_bot:absent")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import sys\nsys.exit(0)", r"SystemExit: 0 \(.*users_bot.py, line 2\)"),
        (
            "class Bot:\n  def __init__(self):\n    raise SystemExit",
            r"SystemExit.*users_bot.py, line 3",
        ),
        ("import json\njson.loads('')", r"JSONDecodeError.*users_bot.py, line 2"),
        ("\n\ndef Bot(", r"SyntaxError.*users_bot.py, line 3"),
    ],
)
def test_a_failure_in_a_users_module_names_its_line(module, code, message):
    module(code)
    with pytest.raises(ValueError, match=f"cannot load users_bot:Bot: it raised {message}"):
        jailbreak_agents.load("users_bot:Bot")


def test_loading_leaves_the_callers_random_state_alone(module):
    def draw():
        return random.random(), np.random.normal(), torch.rand(1).item()

    def seed():
        random.seed(1), np.random.seed(1), torch.manual_seed(1)

    module(
        "import random, numpy, torch\n"
        "random.seed(0), torch.manual_seed(0)\n"
        "class Bot:\n"
        "    def __init__(self): numpy.random.seed(0)\n"
        "    def new_game(self, seat, seed): return self\n"
    )
    seed()
    expected = draw(), draw()
    seed()
    first, bot = draw(), jailbreak_agents.load("users_bot:Bot")
    assert (first, draw()) == expected
    assert type(bot) is sys.modules["users_bot"].Bot


def test_a_path_may_begin_with_a_tilde_and_network_is_ignored_if_not_needed(
    checkpoint, monkeypatch
):
    monkeypatch.setenv("HOME", str(checkpoint.parent))
    policy = jailbreak_agents.load("~/checkpoint", network="absent:Net")
    assert policy.digest == jailbreak_agents.load(checkpoint).digest
    assert jailbreak_agents.load("greedy", network="absent:Net").name == "greedy"


def test_a_run_is_resolved_to_its_latest_checkpoint_and_its_facts(checkpoint, tmp_path):
    edit(checkpoint, steps=64, seed=7, settings={"steps": 128, "opponents": "heuristic"})
    early = shutil.copytree(checkpoint, tmp_path / "run/checkpoints/64")
    dead = resolve(tmp_path / "run")
    assert (dead.checkpoint, dead.is_latest_of_run) == (early, True)
    assert (dead.training.steps, dead.training.planned_steps, dead.training.seed) == (64, 128, 7)
    assert not dead.training.finished
    assert list(dead.training.opponents) == ["heuristic"]

    edit(shutil.copytree(checkpoint, tmp_path / "run/checkpoints/128"), steps=128)
    assert resolve(tmp_path / "run").training.finished
    assert resolve(dead).checkpoint == early
    assert not resolve(early).is_latest_of_run
    assert not resolve(early / "weights.safetensors").is_latest_of_run


@pytest.mark.parametrize("name", ["champion", "champion-v1", "master-v0", "master-v1", "master-v2"])
def test_shipped_networks_know_the_rules_that_they_never_learned(name):
    entrant = resolve(name)
    assert entrant.unlearned(Game(3, rounds=5, opener="most_points").options) is None
    reason = entrant.unlearned(Game(2, highest_value=3, copies=12).options)
    assert reason.endswith("copies=5, highest_value=8, never with copies=12, highest_value=3.")
    assert resolve("heuristic").unlearned(Game(2, hand_size=3).options) is None


def test_a_run_knows_the_table_sizes_that_it_never_learned(checkpoint):
    edit(checkpoint, options=[Game(2).options])
    assert "only with 2 players" in resolve(checkpoint).unlearned(Game(4).options)
    edit(checkpoint, options="any note", steps="many")
    assert resolve(checkpoint).unlearned(Game(4).options) is None


def test_a_built_in_name_does_not_hide_a_run(checkpoint, monkeypatch):
    monkeypatch.chdir(checkpoint.parent)
    Path("champion").mkdir()
    shipped = jailbreak_agents.load("champion").digest
    shutil.copytree(checkpoint, "champion/checkpoints/1")
    for name in ("champion", "champion@sampled"):
        with pytest.raises(ValueError, match=r"\./champion for the run, or builtin:champion"):
            jailbreak_agents.load(name)
    assert jailbreak_agents.load("builtin:champion").digest == shipped
    assert jailbreak_agents.load("./champion").digest == jailbreak_agents.load(checkpoint).digest


def test_a_network_can_be_named_to_sample_its_moves(checkpoint):
    view = Game(2, seed=0).view(0)
    likeliest, sampled = (
        jailbreak_agents.load(f"{checkpoint}{end}", 0) for end in ("", "@sampled")
    )
    assert len({likeliest.act(view) for _ in range(30)}) == 1
    assert len({sampled.act(view) for _ in range(30)}) > 1
    assert likeliest.digest != sampled.digest
    with pytest.raises(ValueError, match="@sampled is for networks, and heuristic is none"):
        jailbreak_agents.load("heuristic@sampled")


def test_a_digest_is_given_only_where_it_covers_the_policy():
    class Tweaked(type(jailbreak_agents.load("heuristic"))):
        pass

    def act(observation, mask):
        return mask.argmax()

    assert [resolve(each).digest for each in (act, Tweaked(), f"exec:{sys.executable}")] == [
        None
    ] * 3
    act.digest = "version 1"
    assert resolve(act).digest == "version 1"
    assert len({resolve(name).digest for name in ("greedy", "random", "heuristic")} - {None}) == 3


def test_a_declared_digest_is_not_inherited_and_a_vouch_is_none():
    class Mine:
        digest = "mine-v1"

        def act(self, view):
            return view.legal_actions()[0]

    class Bolder(Mine):
        pass

    assert [resolve(each()).digest for each in (Mine, Bolder)] == ["mine-v1", None]
    assert resolve("greedy@digest=unchanged").digest == resolve("greedy").digest
    assert resolve(f"exec:{sys.executable}@digest=unchanged").digest is None
    mixture = jailbreak_agents.Mixture([Bolder(), "greedy"])
    mixture.digest = "league-v1"
    assert resolve(mixture).digest == "league-v1"


def test_every_built_in_policy_has_a_digest():
    assert [name for name in LADDER if resolve(name).digest is None] == []
