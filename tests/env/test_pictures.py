"""Pictures, render modes and notebook display."""

import re
from xml.etree import ElementTree

import gymnasium
import numpy as np
import pytest
from moviepy import VideoFileClip
from PIL import Image

import jailbreak_env
from jailbreak_env import Game, hunt
from playing import ENV_ID, game_at, moments

HANDS = [[3, 5, 5, "L"], [1, 1, 8]]


def shapes(picture, tag):
    return [each for each in ElementTree.fromstring(picture.svg()) if each.tag.endswith(tag)]


def words(picture):
    return ["".join(each.itertext()) for each in shapes(picture, "text")]


def test_a_picture_says_everything_without_colour():
    game = game_at(HANDS, "play 3 4 5", "draw 6", "stop", scores=[4, 1], round=3)
    assert " | ".join(words(game.picture())) == (
        "1 A.M. Jailbreak · Round 3 of 3 | Seat 1 to play"
        " | Tunnel | 3 | 4 | L | 5 | Cell | 2 | 2 | 7 | 7 | 8 | Deck | 4 | cards"
        " | Seat 0 | 4 points | 2 cards, 1 seen | 6"
        " | Seat 1 | 1 point | 3 cards | 1 | 1 | 8"
        " | Last move: seat 0 declined a second draw"
    )


@pytest.mark.parametrize(
    ("game", "expected"),
    [
        (game_at(HANDS, "play 3 4 5"), "seat 0 played 3 L4 5"),
        (game_at(HANDS, "shoot 4", tunnel=[5, 6]), "seat 0 shot ahead with 4, making L4 5 6"),
        (
            game_at([[3], [1, 1]], "play 3"),
            "seat 0 played 3. Round 1 ended with an escape; points by seat: 0, 2",
        ),
        (
            game_at(HANDS, "play 3", "draw deck", "stop", deck=[4], options={"rounds": 1}),
            "seat 0 declined a second draw. Round 1 ended at daybreak; points by seat: 4, 3",
        ),
    ],
)
def test_the_last_move_is_told_with_what_it_led_to(game, expected):
    assert words(game.picture())[-1] == f"Last move: {expected}"


def test_a_round_is_announced_once():
    told = [
        re.findall(r"Round (\d) ended", game.picture().svg())
        for game in moments(0, num_players=3, pass_on_empty_tunnel=True)
    ]
    assert [each for each in told if each] == [["1"], ["2"], ["3"]]


@pytest.mark.parametrize("kind", [Game, hunt.Game])
def test_hidden_cards_change_no_picture_unless_all_hands_are_asked_for(kind):
    game = kind(3, seed=0)
    other = game.view(0).sample_game(1)
    assert game._repr_html_() == other._repr_html_() == game.view(0)._repr_html_()
    assert game.picture().image().tobytes() == other.picture().image().tobytes()
    assert words(game.picture(all_hands=True)) != words(other.picture(all_hands=True))


@pytest.mark.parametrize("size", [1, 14, 26, 27, 80])
def test_every_card_of_a_large_hand_is_readable_and_inside_the_picture(size):
    hand = sorted(([1, 2, 3, 4, 5, 6, 7, 8] * 10)[:size])
    position = {"hands": [hand, *[["L"]] * 4], "cell": [1, 2, 3, 4, 5], "deck": [8]}
    picture = Game.from_position(position).picture()
    texts = words(picture)
    drawn = " ".join(texts[texts.index("Seat 0") + 3 : texts.index("Seat 1")])
    heaps = re.findall(r"(\d)(?: x(\d+))?", drawn)
    assert [int(value) for value, count in heaps for _ in range(int(count or 1))] == hand
    for box in shapes(picture, "rect"):
        assert float(box.get("x")) + float(box.get("width")) <= 768
    assert min(float(text.get("font-size")) for text in shapes(picture, "text")) >= 11


@pytest.mark.parametrize(("theme", "paper"), [("light", "#ffffff"), ("dark", "#14171f")])
def test_pixels_and_svg_put_the_same_cards_in_the_same_places(theme, paper):
    picture = Game(5, seed=0).picture(all_hands=True)
    image = picture.image(theme)
    assert "#{:02x}{:02x}{:02x}".format(*image.getpixel((0, 0))) == paper
    assert f"background:{paper}" in picture.svg(theme)
    cards = [box for box in shapes(picture, "rect") if box.get("stroke") == "#7d8496"]
    assert len(cards) == 5 * 12 + 5 + 1
    for card in cards:
        pixel = image.getpixel((int(float(card.get("x"))) + 5, int(float(card.get("y"))) + 5))
        assert "#{:02x}{:02x}{:02x}".format(*pixel) == card.get("fill")


def test_pictures_are_saved_by_suffix(tmp_path):
    picture = Game(2, seed=0).picture()
    picture.save(tmp_path / "a.PNG", scale=2)
    picture.save(tmp_path / "a.svg", "dark")
    assert Image.open(tmp_path / "a.PNG").size == (1536, 672)
    assert (tmp_path / "a.svg").read_text() == picture.svg("dark")
    with pytest.raises(ValueError, match="suffix"):
        picture.save(tmp_path / "a.bmp")
    with pytest.raises(ValueError, match="theme"):
        picture.save(tmp_path / "b.png", "sepia")
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("all_hands", [False, True])
def test_the_render_modes_show_one_seat_unless_asked(all_hands, capsys):
    def rendered(mode):
        env = jailbreak_env.env(2, render_mode=mode, show_all_hands=all_hands)
        assert env._repr_html_() is None
        env.reset(options={"position": game_at(HANDS).position()})
        assert ("1 1 8" in env._repr_html_()) == all_hands
        return env.render()

    text = rendered("ansi")
    assert "3 5 5 L" in text
    assert ("1 1 8" in text) == all_hands
    assert rendered("human") is None
    assert text in capsys.readouterr().out
    expected = game_at(HANDS).picture(all_hands=all_hands).image()
    assert np.array_equal(rendered("rgb_array"), expected)


def test_the_gymnasium_env_keeps_to_the_learners_view_after_the_end():
    env = gymnasium.make(ENV_ID, num_players=2, seat=0, rounds=1, render_mode="ansi")
    env.reset(options={"position": game_at([[3, 5, 5], [1]]).position()})
    for move in ("play 3", "draw 6", "stop"):
        env.step(jailbreak_env.action_id(move))
    assert env.game.is_over
    assert env.game.to_move == 1
    assert "5 5 6" in env.render()
    assert env._repr_html_() == env.game.view(0)._repr_html_()


@pytest.mark.slow
def test_record_video_writes_a_film_of_the_game(tmp_path):
    env = gymnasium.make(ENV_ID, num_players=2, rounds=1, render_mode="rgb_array")
    env = gymnasium.wrappers.RecordVideo(env, str(tmp_path / "videos"), lambda _: True)
    _, info = env.reset(seed=0)
    first, frames, over = env.unwrapped.render(), 1, False
    while not over:
        _, _, over, _, info = env.step(info["action_mask"].argmax())
        frames += 1
    env.close()
    (path,) = (tmp_path / "videos").glob("*.mp4")
    with VideoFileClip(path) as clip:
        assert clip.duration == pytest.approx(frames / 2)
        assert np.abs(clip.get_frame(0).astype(int) - first).mean() < 4
