"""The replay page."""

import re

import pytest

import jailbreak_agents
from browser.screens import LAPTOP, LONG_NAMES, PHONE, in_sight, is_cut_off, smallest_text
from jailbreak_env import Game, action_id, hunt, records
from jailbreak_experiments import Replay
from recorded import BLUNDER, POSITION, blunder_record, eager_record, short_record

pytestmark = pytest.mark.slow


@pytest.fixture
def watch(page, tmp_path):
    def open_page(record, **settings):
        Replay(record, **settings).save_html(tmp_path / "game.html")
        page.goto((tmp_path / "game.html").as_uri())

    return open_page


@pytest.fixture(scope="module")
def five_players(tmp_path_factory):
    path = tmp_path_factory.mktemp("replay") / "five.html"
    record = eager_record(5, 0, [*LONG_NAMES, "c", "d", "e"], rounds=1)
    Replay(record, policy="champion").save_html(path)
    return path.as_uri()


def table(page):
    return " ".join(page.locator("#table text").all_text_contents())


def test_keys_slider_and_list_step_through_the_game(page, watch):
    page.clock.install()
    watch(short_record())
    for key, made in [("ArrowLeft", 0), ("End", 7), ("ArrowRight", 7), ("ArrowLeft", 6)]:
        page.keyboard.press(key)
        assert page.inner_text("#count") == f"{made} of 7 moves"
    page.keyboard.press("Home")
    page.keyboard.press("Space")
    page.clock.run_for(60_000)
    assert "Game over, seat 0 wins" in table(page)
    assert page.inner_text("#play") == "Play"

    page.fill("#slider", "1")
    assert "Tunnel 3 4 L 5 Cell" in table(page)
    page.keyboard.press("ArrowRight")  # the slider has the focus, and must not step too
    assert page.inner_text("#count") == "2 of 7 moves"
    page.click("text=4. Seat 1: play 1 1")
    assert "Last move: seat 1 played 1 1" in table(page)
    page.click("#back")
    assert page.input_value("#slider") == "3"


@pytest.mark.parametrize("control", ["#forward", "#play", "#view"])
def test_space_plays_and_pauses_whichever_control_has_the_focus(page, watch, control):
    page.clock.install()
    watch(short_record())
    page.clock.pause_at("2100-01-01")
    page.focus(control)
    for label in ("Pause", "Play"):
        page.keyboard.press("Space")
        assert (page.inner_text("#play"), page.inner_text("#count")) == (label, "0 of 7 moves")


def test_a_phone_shows_the_whole_table_in_readable_text(page, five_players):
    page.set_viewport_size(PHONE)
    page.goto(five_players)
    page.fill("#slider", "20")
    assert smallest_text(page) >= 11
    assert not is_cut_off(page)
    page.click("#moves li >> nth=21")
    assert in_sight(page, "#forward")


@pytest.mark.parametrize("width", [660, 999, 1010, 1366])
def test_a_laptop_shows_table_moves_and_opinion_at_once(page, five_players, width):
    page.set_viewport_size(LAPTOP | {"width": width})
    page.goto(five_players)
    page.keyboard.press("ArrowRight")
    assert page.locator("#chances tr").count() == 5
    assert all(in_sight(page, part) for part in ("#moves", "#chances", "#slider", "main"))
    assert in_sight(page, "#table") or width < 1000  # the narrow table of five has to scroll
    assert smallest_text(page) >= 10
    assert not is_cut_off(page)


@pytest.mark.parametrize("screen", [PHONE, LAPTOP])
def test_long_names_are_told_apart_and_given_whole(page, five_players, screen):
    page.set_viewport_size(screen)
    page.goto(five_players)
    for place in ("#table text", "option"):
        labels = page.locator(place).filter(has_text=re.compile("^Seat [01]:")).all_text_contents()
        assert ["-1/" in labels[0], "-2/" in labels[1]] == [True, True]
    assert all(name in page.inner_text("#players") for name in LONG_NAMES)


def test_a_seats_view_holds_only_what_it_knew_then(page, watch):
    watch(short_record(), policy="champion", seat=0)
    page.fill("#slider", "3")
    seen = page.inner_text("body")
    assert "3. Seat 0: stop" in seen
    assert not re.search("play 1 1|draw deck .made|play 7 7", seen)
    page.keyboard.press("ArrowRight")
    assert "4. Seat 1: play 1 1" in page.inner_text("#moves")
    assert "is hidden" in page.inner_text("#opinion")
    assert page.locator("#chances tr").count() == 0

    page.keyboard.press("Home")
    for view, first, second in [("0", 1, 0), ("1", 0, 1), ("all", 1, 1), ("mover", 1, 0)]:
        assert page.input_value("#view") == view
        assert ("3 5 7 L" in table(page), "1 1 8 8" in table(page)) == (first, second)
        assert ("play 7 7" in page.inner_text("#moves")) == (view in ("all", "mover"))
        page.keyboard.press("v")


def test_the_opinion_is_of_the_move_clicked_and_in_points(page, watch):
    watch(short_record(), policy="champion")
    page.click("text=1. Seat 0: play 3 4 5")
    game = Game.from_position(POSITION, rounds=1)
    chances, value = jailbreak_agents.load("champion").assess(game.view(0))
    assert f"gave seat 0 a value of {12 * value:+.1f} points" in page.inner_text("#opinion")
    name, share, _ = page.locator("#chances .made td").all_text_contents()
    assert name == "play 3 4 5 (made)"
    assert float(share[:-1]) == pytest.approx(100 * chances[action_id("play 3 4 5")], abs=0.06)
    page.click("text=4. Seat 1: play 1 1")
    assert "gave seat 1" in page.inner_text("#opinion")
    assert "play 1 1 (made)" in page.inner_text("#chances")


def test_a_rounds_final_table_comes_before_the_next_deal(page, watch):
    watch(short_record(rounds=2), all_hands=True)
    page.click("text=7. Seat 0: play 7 7")
    assert "Round 1 of 2 The round is over Tunnel 7 7" in table(page)
    assert "Seat 0 0 points escaped Seat 1 3 points 3 cards" in table(page)
    assert "points by seat: 0, 3" in table(page)
    page.keyboard.press("ArrowRight")
    assert "Round 2 of 2" in table(page)
    assert page.inner_text("#count") == "7 of 7 moves"


def test_leaving_and_coming_back_gives_one_state(page, watch):
    watch(short_record())
    page.select_option("#view", "1")
    page.fill("#slider", "4")
    before = table(page)
    page.goto("about:blank")
    page.go_back()
    assert (page.input_value("#view"), page.input_value("#slider")) == ("1", "4")
    assert (page.inner_text("#count"), table(page)) == ("4 of 7 moves", before)
    page.reload()
    assert (page.input_value("#view"), page.input_value("#slider")) == ("mover", "0")


def test_a_review_draws_each_outlook_and_jumps_to_a_mistake(page, watch):
    watch(blunder_record(), review=True)
    assert page.locator("#chart polyline").count() == 2
    for jump in (page.locator("#mistakes button").first, page.locator("#chart circle").first):
        page.keyboard.press("End")
        jump.click()
        assert page.inner_text("#move") == f"1. Seat 0: {BLUNDER}"
        assert "Better: play 3 4 5" in page.inner_text("#verdict")
    page.keyboard.press("Home")
    page.keyboard.press("m")
    assert page.inner_text("#moves .mistake[aria-current]") == f"1. Seat 0: {BLUNDER}"

    page.select_option("#view", "1")  # who may not learn the other's hand from its mistakes
    assert page.inner_text("#verdict") == ""
    assert page.locator("[data-seat='0']:visible").count() == 0


def test_it_works_inline_in_both_themes_and_names_stay_text(page):
    name = '</script><b id="x">"&$'
    inline = Replay(short_record([name, "\ud800"]), policy=lambda _seen, mask: mask.argmax())
    page.set_content(inline._repr_html_())
    frame = page.frames[1]
    frame.click("text=2. Seat 0: draw 7")
    assert frame.inner_text("#opinion") == "<lambda> would choose: draw deck"
    assert f"Seat 0: {name}" in frame.locator("option").all_text_contents()
    assert frame.locator("#x").count() == 0
    assert frame.evaluate("document.querySelector('main').scrollHeight <= innerHeight")
    page.emulate_media(color_scheme="null")  # or Playwright's own choice would overrule the page's
    for light, ink in [("false", "rgb(233, 235, 242)"), ("true", "rgb(28, 31, 42)")]:
        page.evaluate("light => document.body.dataset.jpThemeLight = light", light)
        frame.wait_for_function(
            "ink => getComputedStyle(document.querySelector('text')).fill == ink", arg=ink
        )


def test_a_picture_takes_the_notebooks_text_colour_and_fits_a_phone(page):
    page.set_viewport_size(PHONE)
    page.set_content(f'<body style="color: rgb(1, 2, 3)">{Game(seed=0)._repr_html_()}')
    assert page.evaluate("getComputedStyle(document.querySelector('text')).fill") == "rgb(1, 2, 3)"
    assert page.locator("svg:visible, pre:visible").count() == 1
    assert smallest_text(page) >= 11


def test_hunt_replays(page, watch):
    watch(records.Record.from_moves(hunt.Game(10, seed=0), ["pass"] * 3))
    page.keyboard.press("End")
    assert "Seat 3 to hunt or pass" in table(page)
    assert page.inner_text("#move") == "3. Seat 2: pass. The game is unfinished."
