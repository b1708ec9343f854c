"""Every command with `--game hunt`."""

import io
import json

import pytest
from PIL import Image

import jailbreak_agents
from jailbreak_env import Game, hunt, records
from jailbreak_experiments.cli import main

pytestmark = pytest.mark.slow


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, typed="", status=0):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        with pytest.raises(SystemExit) as ended:
            main(command.split())
        output = capsys.readouterr()
        assert ended.value.code == status, output.err
        return output.out + output.err

    return run


@pytest.fixture
def arena(run, tmp_path):
    def arena(arguments):
        run(f"arena {arguments} --game hunt --seed 1 --json result.json")
        return json.loads((tmp_path / "result.json").read_text())["results"][0]

    return arena


def test_odds_beats_always_hunt_which_beats_random(arena):
    assert arena("odds always-hunt --players 2 --deals 500")["win_share_ci"][0] > 0.65
    assert arena("always-hunt random --players 4 --deals 500")["win_share_ci"][0] > 0.3


def test_identical_policies_get_exactly_a_fair_share_at_the_largest_table(arena):
    result = arena("always-hunt always-hunt --players 10 --deals 20")
    assert result["win_share"] == pytest.approx(0.1)


def test_the_arena_counts_truncated_games(arena):
    assert arena("odds always-hunt --deals 10 -o max_hunts=3")["truncated_games"] == 20


@pytest.mark.parametrize(
    "trainer",
    ["train --players 4 --steps 40000", "selfplay --players 4,10 --steps 80000 --games 64"],
)
def test_a_trainer_learns_that_hunting_beats_a_coin(run, arena, trainer):
    run(f"{trainer} --game hunt --seed 0 --eval-deals 5 --out agent")
    assert arena("agent random --players 4 --deals 300")["win_share_ci"][0] > 0.3

    agent = jailbreak_agents.load("agent")
    assert agent.act(hunt.Game(10, seed=0).view(0)) in (0, 1)
    with pytest.raises(ValueError, match="made for another game"):
        agent.act(Game(seed=0).view(0))


def test_a_person_plays_a_whole_game_and_replays_it(run, tmp_path):
    command = "play odds --game hunt --players 3 --seed 4 --record games.jsonl"
    output = run(command, typed="fold\np\n" + "h\n" * 200)
    (record,) = records.read("games.jsonl")
    assert "'fold' is not a move" in output
    assert (record.game, record.end, record.moves[0]) == ("hunt", "finished", "pass")
    assert ("You lose" in output) == (record.scores[0] < max(record.scores))

    run("replay games.jsonl --policy odds --html game.html --gif game.gif --last 5")
    assert "to hunt or pass" in (tmp_path / "game.html").read_text()
    with Image.open("game.gif") as animation:
        assert animation.n_frames == 6


def test_the_arena_records_games_that_replay_to_the_same_scores(arena):
    result = arena("odds --against always-hunt --players 3 --deals 10 --record games.jsonl")
    points = [game.scores[game.players.index("odds")] for game in records.read("games.jsonl")]
    assert (len(points), sum(points) / 30) == (30, pytest.approx(result["mean_points"]))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("arena greedy odds --game hunt", "greedy does not play Hunt"),
        ("arena champion odds --game hunt", "another game"),
        ("arena heuristic odds --game hunt", "Hunt"),
        ("arena search odds --game hunt", "Hunt"),
        ("arena odds greedy", "odds does not play 1 A.M. Jailbreak"),
        ("train --game hunt --players 11", "from 2 to 10"),
        ("play --game hunt -o rounds=1", "unknown option 'rounds'"),
    ],
)
def test_a_mismatch_is_one_clear_error(run, command, message):
    assert message in run(command, status=1)
