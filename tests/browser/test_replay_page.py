"""The replay page."""

import re

import pytest

import jailbreak_agents
from browser.screens import (
    LAPTOP,
    LONG_NAMES,
    PHONE,
    SIDEWAYS,
    SMALL_PHONE,
    in_both_browsers,
    is_cut_off,
    smallest_text,
)
from jailbreak_env import Game, action_id, hunt, records
from jailbreak_experiments import Replay
from jailbreak_experiments.replay.review import Mistake, Review
from recorded import BLUNDER, POSITION, blunder_record, eager_record, short_record

pytestmark = pytest.mark.slow

SMALL_SIDEWAYS, TABLET = {"width": 568, "height": 320}, {"width": 768, "height": 1024}


@pytest.fixture
def watch(page, tmp_path):
    def open_page(replay):
        replay.save_html(tmp_path / "game.html")
        page.goto((tmp_path / "game.html").as_uri())

    return open_page


@pytest.fixture(scope="module")
def reviewed():
    return Replay(blunder_record(), review=True)


def words(page, part="#words"):
    return " ".join(page.inner_text(part).split())


def cards(page, which):
    return " ".join(page.locator(f"#table {which}").all_text_contents())


def is_whole(page, selector):
    """Whether all of it is on the screen, and no box around it has scrolled a part away."""
    return page.locator(selector).evaluate("""part => {
        const box = part.getBoundingClientRect(), x = (box.left + box.right) / 2;
        const shows = y => part.contains(document.elementFromPoint(x, y));
        return shows(box.top + 2) && shows(box.bottom - 2);
    }""")


def test_keys_slider_and_list_step_through_the_game(page, watch):
    page.clock.install()
    watch(Replay(short_record()))
    for key, heading in [
        ("ArrowRight", "Move 1 of 7"),
        ("End", "Game over"),
        ("ArrowLeft", "Move 7"),
    ]:
        page.keyboard.press(key)
        assert words(page).startswith(heading)
    page.keyboard.press("Home")
    page.keyboard.press("Space")
    page.clock.run_for(60_000)
    assert "Game over, seat 0 wins" in words(page, "#table")
    assert page.inner_text("#play") == "Play"

    page.fill("#slider", "1")
    assert words(page) == "Move 1 of 7 · Seat 0 Chose play 3 L4 5"
    assert cards(page, ".made") == "3 5 L"
    page.keyboard.press("ArrowRight")  # the slider has the focus, and must not step too
    assert cards(page, ".middle .made") == "7"
    page.click("text=5. Seat 1: draw from the deck")
    assert cards(page, ".made") == "x4"
    page.click("#back")
    assert cards(page, ".made") == "1 1"
    page.click("text=1. Seat 0: play 3 L4 5")
    page.keyboard.press("Space")
    assert (page.inner_text("#play"), words(page)[:6]) == ("Pause", "Move 2")


def test_the_list_of_moves_has_rounds_and_follows_the_game(page, watch):
    watch(Replay(eager_record(2, 0, rounds=2)))
    assert page.locator("#moves h2").all_text_contents() == ["Round 1 of 2", "Round 2 of 2"]
    for screen in (LAPTOP, PHONE):
        page.set_viewport_size(screen)
        page.keyboard.press("End")
        page.keyboard.press("ArrowLeft")
        assert is_whole(page, "#moves .current")
    page.set_viewport_size(SMALL_PHONE)
    page.click("#moves button >> nth=30")
    assert is_whole(page, "#moves .current")


@in_both_browsers
def test_a_mistake_is_on_the_table_that_its_player_faced(page, watch, reviewed):
    watch(reviewed)
    assert "Fewest points win" in words(page)
    page.focus("#mistakes button")
    page.keyboard.press("Space")
    assert page.inner_text("#play") == "Play"
    assert f"Seat 0 Chose {BLUNDER} Better: play 3 4 5 That would raise" in words(page)
    assert (cards(page, ".to-move i"), cards(page, ".middle > :first-child i")) == ("3 4 5", "")
    assert (cards(page, ".made"), cards(page, ".better")) == ("3", "3 4 5")

    page.select_option("#view", "1")  # who may not learn the other's hand from its mistakes
    page.wait_for_function("() => history.state?.view == '1'")
    page.reload()
    assert words(page) == f"Move 1 of 4 · Seat 0 Chose {BLUNDER}"
    assert cards(page, ".made") == cards(page, ".better") == ""
    assert page.locator("[data-seat='0']:visible").count() == 0
    assert page.locator("#mistakes:visible, #next-mistake:visible").count() == 0
    assert "This seat made no clear mistake" in words(page, "#more")

    page.keyboard.press("Home")
    page.click("text=New to the game?")
    for term in ("shoot", "stop", "leader", "daybreak", "escaped", "±", "mistake"):
        assert term in words(page, "#help")


@in_both_browsers
def test_the_board_and_the_words_are_on_every_screen_together(page, watch):
    replay = Replay(
        eager_record(5, 0, [*LONG_NAMES, "c", "d", "e"], rounds=1), policy="champion-v0"
    )
    mistake = Mistake(1, 0, "", "play 1", "shoot L1", 1.0, 0.1, 0.2, 0.1, 0.01)
    replay.review = Review([mistake], 1, None, "")
    watch(replay)
    for screen in (SMALL_PHONE, PHONE, SMALL_SIDEWAYS, SIDEWAYS, TABLET, LAPTOP):
        page.set_viewport_size(screen)
        page.keyboard.press("End")
        assert page.locator("#mistakes button").bounding_box()["height"] >= 24
        page.click("#mistakes button")
        for part in (".head", ".seat >> nth=4", "h1:visible", ".verdict", "#next-mistake"):
            assert is_whole(page, part), (screen, part)
        assert min(each.bounding_box()["height"] for each in page.locator("nav button").all()) >= 44
        assert smallest_text(page) >= 11
        assert not is_cut_off(page)
        assert page.evaluate("document.documentElement.scrollHeight <= innerHeight")
    assert "30% → 20%" in words(page, "#mistakes")
    assert "from 20% to 30%" in words(page)
    assert "expects" not in words(page)
    first, second = page.locator(".who b").all_text_contents()[:2]
    assert ("-1/" in first, "-2/" in second) == (True, True)
    assert all(name in page.text_content("#players") for name in LONG_NAMES)


def test_each_view_shows_its_own_hands_and_the_opinions_of_them(page, watch):
    watch(Replay(short_record(), policy="champion-v0"))
    page.keyboard.press("ArrowRight")
    game = Game.from_position(POSITION, rounds=1)
    chances, value = jailbreak_agents.load("champion-v0").assess(game.view(0))
    assert f"expects a lead of {12 * value:+.1f} points" in words(page)
    assert f"play 3 L4 5 (chosen) {chances[action_id('play 3 4 5')]:.1%}" in words(page)
    for view, first, second in [("mover", 1, 0), ("0", 1, 0), ("1", 0, 1), ("all", 1, 1)]:
        assert page.input_value("#view") == view
        assert ("3 5 7 L" in cards(page, "i"), "1 1 8 8" in cards(page, "i")) == (first, second)
        assert ("expects" in words(page)) == first
        page.keyboard.press("v")


def test_a_rounds_final_table_comes_before_the_next_deal(page, watch):
    watch(Replay(short_record(rounds=2), seat=1))
    page.click("text=7. Seat 0: play 7 7")
    page.click("#forward")
    assert "Round 1 of 2 The round is over Tunnel 7 7" in words(page, "#table")
    assert "ended with an escape; points by seat: 0, 3" in words(page)
    page.keyboard.press("ArrowRight")
    assert "Round 2 of 2" in words(page, "#table")


def test_it_works_inline_in_both_themes_and_names_stay_text(page):
    name = '</script><b id="x">"&$'
    inline = Replay(short_record([name, "\ud800"]), policy=lambda _seen, mask: mask.argmax())
    page.set_content(inline._repr_html_())
    frame = page.frames[1]
    frame.click("text=2. Seat 0: take the 7 from the cell")
    assert "<lambda> would choose: draw from the deck" in words(frame)
    assert f"Seat 0: {name}" in frame.locator("option").all_text_contents()
    assert frame.locator("#x").count() == 0
    page.emulate_media(color_scheme="null")  # or Playwright's own choice would overrule the page's
    for light, ink in [("false", "rgb(233, 235, 242)"), ("true", "rgb(28, 31, 42)")]:
        page.evaluate("light => document.body.dataset.jpThemeLight = light", light)
        frame.wait_for_function(
            "ink => getComputedStyle(document.querySelector('.head')).color == ink", arg=ink
        )


@pytest.mark.parametrize("pane", [300, 800])
def test_a_picture_takes_the_notebooks_text_colour_and_fits_its_pane(page, pane):
    page.set_content(
        f'<body style="color: rgb(1, 2, 3); width: {pane}px">{Game(seed=0)._repr_html_()}'
    )
    shown = page.locator("svg:visible, .jailbreak-table:visible, pre:visible")
    assert shown.evaluate("table => getComputedStyle(table).color") == "rgb(1, 2, 3)"
    assert smallest_text(page) >= 11
    assert not is_cut_off(page)


def test_hunt_replays(page, watch):
    watch(Replay(records.Record.from_moves(hunt.Game(10, seed=0), ["hunt"] * 9)))
    for screen in ({"width": 750, "height": 342}, {"width": 375, "height": 553}):
        page.set_viewport_size(screen)
        page.keyboard.press("Home")
        for _ in range(9):
            page.keyboard.press("ArrowRight")
        assert is_whole(page, ".to-move")
    page.keyboard.press("End")
    assert re.match(r"The game is unfinished Just before: seat 8 turned \w+[♣♦♥♠]", words(page))
    assert page.locator(".seat").count() == 10
