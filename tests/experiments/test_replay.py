"""The `replay` command, the GIF, and policies' opinions. The page is in tests/browser."""

import html
import random
import re
import sys

import numpy as np
import pytest
from PIL import Image

import jailbreak_agents
from jailbreak_agents.advice import Trials
from jailbreak_env import Game, action_name, hunt, records
from jailbreak_experiments import Replay
from jailbreak_experiments.cli import main
from recorded import (
    BLUNDER,
    MOVES,
    POSITION,
    SHORT,
    blunder_record,
    eager_record,
    short_record,
    write_lines,
)


def replay(*arguments, status=0):
    with pytest.raises(SystemExit) as ended:
        main(["replay", *map(str, arguments)])
    assert ended.value.code == status


@pytest.fixture
def opinions(tmp_path):
    """What the page has to say of each move."""

    def of(policy, record=None):
        Replay(record or short_record(), policy=policy).save_html(path := tmp_path / "a.html")
        page = path.read_text()
        path.unlink()
        found = re.findall(r'<div class="opinion".*?>(.*?)</div>', page, re.DOTALL)
        return [" ".join(html.unescape(re.sub("<.*?>", " ", each)).split()) for each in found]

    return of


def test_the_gif_has_a_frame_for_each_moment(tmp_path):
    path = write_lines(tmp_path / "games.jsonl", {"broken": True}, SHORT)
    gif = tmp_path / "a.gif"
    replay(path, "--number", -1, "--gif", gif, "--theme", "dark", "--all-hands", "--first", 2)
    games = list(short_record().games())[2:]
    with Image.open(gif) as image:
        assert image.n_frames == len(games)
        for index, game in enumerate(games):
            image.seek(index)
            expected = np.array(game.picture(all_hands=True).image("dark"), int)
            assert np.abs(np.array(image.convert("RGB")) - expected).max() < 60
    assert not path.with_suffix(".replay.html").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--number", 3], "there is no game 3 in games.jsonl, which has 2"),
        (["--number", 0], "numbered from 1"),
        (["--number", 2], "game 2 (line 2): move 1 ('pass')"),
        (["--seat", 2], "seat must be an integer from 0 to 1"),
        (["--html", "games.jsonl"], "is also an input"),
        (["--seat", 1, "--all-hands"], "one or the other"),
        (["--theme", "dark"], "add --gif"),
        (["--gif", "a.gif", "--last", 8], "last must be an integer from 0 to 7"),
        (["--policy", "always-hunt"], "does not play"),
    ],
)
def test_a_bad_request_writes_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    path = write_lines(tmp_path / "games.jsonl", SHORT, {**SHORT, "moves": ["pass"]})
    replay(path.name, *arguments, status=1)
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [path]


def test_the_gif_shows_a_rounds_final_table_and_then_the_deal(tmp_path):
    Replay(short_record(rounds=2)).save_gif(tmp_path / "a.gif", first=6)
    with Image.open(tmp_path / "a.gif") as image:
        assert image.n_frames == 3


def test_one_failed_output_does_not_lose_the_other(tmp_path, monkeypatch, capsys):
    def full_disk(*_arguments, **_settings):
        raise OSError(28, "No space left on device")

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(Image.Image, "save", full_disk)
    write_lines(tmp_path / "games.jsonl", SHORT)
    replay("~/games.jsonl", "--gif=~/a.gif", "--html=~/a.html", status=1)
    output = capsys.readouterr()
    assert "a.gif was not saved: No space" in output.err
    assert "a.gif" not in output.out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.html", "games.jsonl"]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (
            lambda *_: {}["oops"],
            r"policy <lambda>, at move 1, raised KeyError.*test_replay.py",
        ),
        (lambda *_: sys.exit(0), r"raised SystemExit.*test_replay.py, line"),
        (lambda *_: "play 3", r"at move 2, chose an illegal move: .*moved on to drawing"),
    ],
)
def test_a_faulty_policy_is_named_with_the_move(opinions, policy, message):
    with pytest.raises(ValueError, match=message):
        opinions(policy)


def test_each_seat_has_its_own_memory_and_sees_the_history(opinions):
    asked = []

    class Remembering:
        def new_game(self, seat, seed):
            asked.append(own := [seat])
            return type("Own", (), {"act": lambda _, view: self.note(own, view)})()

        def note(self, own, view):
            own.append(len(view.history))
            return MOVES[len(view.history)]

    assert opinions(Remembering())[0] == "Remembering would choose: play 3 L4 5"
    assert asked == [[0, 0, 1, 2, 6], [1, 3, 4, 5]]


def test_the_named_policys_own_play_is_shown(opinions):
    class Contrary(type(jailbreak_agents.load("champion-v0"))):
        def __init__(self):
            vars(self).update(vars(jailbreak_agents.load("champion-v0")))

        def act(self, view):
            return view.legal_actions()[0]

    assert opinions(Contrary())[0] == "Contrary would choose: play L1"
    start = Game(2, seed=0)
    (opinion,) = opinions("master-v0", records.Record.from_moves(start, ["play 1"]))
    own = action_name(jailbreak_agents.load("master-v0", 0).act(start.view(0)))
    assert re.search(rf"each move: {own}( .chosen.)? 100.0%", opinion.replace("L", ""))


@pytest.mark.parametrize(
    ("reward", "value", "words"),
    [
        ("margin", -1e-4, "a lead of +0.0 points"),
        ("margin", -0.25, "a lead of -3.0 points"),
        ("win", 0.5, "a 75% chance to win"),
    ],
)
def test_a_value_is_given_in_the_games_units(opinions, reward, value, words):
    class Sure:
        def act(self, view):
            return view.legal_actions()[0]

        def assess(self, view):
            return view.action_mask / view.action_mask.sum(), value

    Sure.reward = reward
    assert f"Sure expects {words}" in opinions(Sure())[0]


def test_a_policys_dice_are_neither_the_callers_nor_the_same_at_each_move(opinions):
    draws = []

    def dicey(_observation, mask):
        draws.append((random.random(), np.random.random()))
        return mask.argmax()

    before = random.getstate(), np.random.get_state()[1].tolist()
    for _ in "ab":
        opinions(dicey)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before
    assert draws[:7] == draws[7:]
    assert len(set(draws)) == 7


@pytest.mark.slow
def test_a_review_finds_a_blunder_by_what_its_player_could_see(tmp_path, capsys):
    review, other = (Replay(blunder_record(card), review=True).review for card in (8, 1))
    worst = review.mistakes[0]
    assert (worst.number, worst.seat, worst.move, worst.better) == (1, 0, BLUNDER, "play 3 4 5")
    assert worst.loss == pytest.approx(4, abs=0.3)  # from 1 card ahead to 3 behind, as a rule
    assert other.mistakes[0] == worst
    assert worst.win_chance + worst.win_loss == pytest.approx(1)  # an escape wins for certain
    assert not review.warning

    records.write(tmp_path / "games.jsonl", [blunder_record()])
    replay(tmp_path / "games.jsonl", "--review")
    assert str(review) in capsys.readouterr().out
    assert "Better: <b>play 3 4 5" in (tmp_path / "games.replay.html").read_text()


@pytest.mark.slow
def test_a_review_of_one_seat_is_about_that_seat_and_names_its_leaders():
    start = Game.from_position({**POSITION, "hands": [[3, 5, "L"], [8, 8]]}, rounds=1)
    moves = ["play 4", "draw deck", "stop", "play 8", "draw deck"]  # each could have escaped
    record = records.Record.from_moves(start, moves)
    first, second = (Replay(record, seat=seat, review=True).review for seat in (0, 1))
    assert first.mistakes[0][:5] == (1, 0, "3 5 L", "play L4", "play 3 L4 5")
    assert (4, 1, "8 8", "play 8", "play 8 8") in [each[:5] for each in second.mistakes]
    assert (first.decisions, second.decisions) == (3, 2)
    assert "3 5 L" not in str(second)


def test_a_review_and_an_opinion_under_unlearned_rules_say_so(tmp_path):
    record = records.Record.from_moves(Game(2, seed=0, highest_value=3, copies=12), [])
    for settings in ({"review": True}, {"policy": "champion-v1"}):
        Replay(record, **settings).save_html(path := tmp_path / f"{next(iter(settings))}.html")
        assert re.search("never with .*highest_value=3", path.read_text())
    assert "never with" in str(Replay(record, review=True).review)


@pytest.mark.slow
def test_all_that_is_made_for_one_seat_is_the_same_whatever_it_never_saw(tmp_path):
    def made(theirs, deck, seed, their_move):
        position = {**POSITION, "hands": [[3, 4, 5], theirs], "deck": [8, *deck]}
        moves = [BLUNDER, "draw deck", "stop", their_move, "draw deck"]
        record = records.Record.from_moves(Game.from_position(position, seed=seed), moves)
        replay = Replay(record, seat=0, policy="champion-v1", review=True)
        replay.save_html(page := tmp_path / f"{seed}.html")
        replay.save_gif(gif := tmp_path / f"{seed}.gif")
        return page.read_text(), gif.read_bytes(), replay._repr_html_()

    # The second holds a 1, and so has to name the leader that it lays instead.
    first = made([4, 6, "L"], [3, 1, 5], 1, "play 1")
    assert first == made([1, 5, "L"], [6, 4, 3], 2, "play L1")
    assert "Better" in first[0]


@pytest.mark.parametrize(
    ("moves", "end", "words"),
    [
        (MOVES, "finished", "Game over, seat 0 wins"),
        (MOVES[:3], "forfeited", "Forfeited by seat 1"),
        (MOVES[:3], "unfinished", "The game is unfinished"),
    ],
)
def test_the_page_says_which_game_it_is_and_how_that_ended(tmp_path, moves, end, words):
    second = {**SHORT, "moves": moves, "result": {"end": end}}
    replay(write_lines(tmp_path / "games.jsonl", SHORT, second), "--number", 2)
    page = (tmp_path / "games.replay.html").read_text()
    assert "game 2 of games.jsonl</h1>" in page
    assert f"<h1>{words}</h1>" in page


def test_the_page_opens_with_the_winners_name_the_scores_and_the_way_to_a_review():
    page = " ".join(html.unescape(Replay(short_record(["ann", "bob"]))._repr_html_()).split())
    assert (
        "Won by ann (seat 0).</b> Fewest points win: ann (seat 0) has 0, bob (seat 1) has 3."
        in page
    )
    assert "add <code>--review" in page
    assert "Chose <b>take the 7 from the cell" in page


def test_a_persons_game_opens_no_other_hand_until_it_is_over(tmp_path):
    def made(theirs, deck, **settings):
        start = Game.from_position({**POSITION, "hands": [[3, 5], theirs], "deck": deck})
        moves = ["play 3", "draw 7", "stop", "play 1"]
        record = records.Record.from_moves(start, moves, ["person", "b"])
        replay = Replay(record, policy="greedy", **settings)
        gif = tmp_path / "a.gif"
        replay.save_gif(gif)
        frames = gif.read_bytes()
        gif.unlink()
        return replay._repr_html_(), frames

    tables = ([1, 4, 4], [8, 3, 1]), ([1, 6, 8], [8, 5, 5])
    assert made(*tables[0]) == made(*tables[1])
    assert made(*tables[0], all_hands=True) != made(*tables[1], all_hands=True)
    assert "All hands" in Replay(short_record(["person", "b"]))._repr_html_()


def test_noise_alone_is_seldom_marked(monkeypatch):
    """With moves that are all worth the same, and a noise far above the least loss."""
    dice = np.random.default_rng(0)

    def noise(_view, moves, *, seed, deals):
        chances = {move: dice.random(deals) for move in moves}
        return Trials(chances, chances, deals)

    monkeypatch.setattr("jailbreak_experiments.replay.review.weigh", noise)
    monkeypatch.setattr(
        "jailbreak_experiments.replay.review.advised_move", lambda view: view.legal_actions()[0]
    )
    record = eager_record(2, 0, rounds=1)
    marked = [bool(Replay(record, review=True).review.mistakes) for _ in range(60)]
    assert sum(marked) <= 7  # 5% of 60 games is 3, and over 7 has a chance of 1%


def test_hunt_has_no_review(tmp_path, capsys):
    records.write(tmp_path / "a.jsonl", [records.Record.from_moves(hunt.Game(seed=0), ["pass"])])
    replay(tmp_path / "a.jsonl", "--review", status=1)
    assert "there is no review for Hunt" in capsys.readouterr().err
    assert len(list(tmp_path.iterdir())) == 1
