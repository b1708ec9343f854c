"""The replay page, in Chromium, and the GIF."""

import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import jailbreak_agents
from jailbreak_env import Game, action_id, hunt, records
from jailbreak_experiments import Replay
from jailbreak_experiments.cli import main
from recorded import POSITION, SHORT, short_record, write_lines

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "these tests need Chromium on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A page that fails its test if it raises, complains or asks for anything but itself."""
    page, faults = browser.new_page(viewport={"width": 1100, "height": 900}), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request))
    yield page
    page.close()
    assert not faults


def replay(*arguments, status=0):
    with pytest.raises(SystemExit) as ended:
        main(["replay", *map(str, arguments)])
    assert ended.value.code == status


def table(page):
    return " ".join(page.locator("#table text").all_text_contents())


def test_keys_slider_and_list_step_through_the_game(page, tmp_path):
    replay(write_lines(tmp_path / "games.jsonl", SHORT))
    page.clock.install()
    page.goto((tmp_path / "games.replay.html").as_uri())
    assert page.inner_text("#next") == "Next, seat 0: play 3 4 5"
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


def test_each_view_shows_its_own_hand_and_opinions_do_not_leak_another(page, tmp_path):
    path = write_lines(tmp_path / "games.jsonl", SHORT)
    replay(path, "--policy", "champion", "--seat", 1, "--html", tmp_path / "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    for view, first, second in [("1", 0, 1), ("all", 1, 1), ("mover", 1, 0), ("0", 1, 0)]:
        assert page.input_value("#view") == view
        assert ("3 5 7 L" in table(page), "1 1 8 8" in table(page)) == (first, second)
        assert (page.locator("#chances tr").count() == 5) == first
        page.keyboard.press("v")

    page.select_option("#view", "0")
    chances, value = jailbreak_agents.load("champion").assess(Game.from_position(POSITION).view(0))
    assert f"champion gives seat 0 a value of {value:+.2f}" in page.inner_text("#opinion")
    name, share, _ = page.locator("#chances .made td").all_text_contents()
    assert name == "play 3 4 5 (made)"
    assert float(share[:-1]) == pytest.approx(100 * chances[action_id("play 3 4 5")], abs=0.06)


def test_it_works_inline_in_both_themes_and_names_stay_text(page):
    name = '</script><b id="x">"&$'
    inline = Replay(short_record([name, "\ud800"]), policy=lambda _seen, mask: mask.argmax())
    page.set_content(inline._repr_html_())
    frame = page.frames[1]
    frame.click("#forward")
    assert frame.inner_text("#opinion") == "<lambda> would choose: draw deck"
    assert f"Seat 0: {name}" in frame.locator("option").all_text_contents()
    assert "Seat 0: </script>" in table(frame)
    assert frame.locator("#x").count() == 0
    assert frame.evaluate("document.documentElement.scrollHeight <= innerHeight")
    page.emulate_media(color_scheme="null")  # or Playwright's own choice would overrule the page's
    for light, ink in [("false", "rgb(233, 235, 242)"), ("true", "rgb(28, 31, 42)")]:
        page.evaluate("light => document.body.dataset.jpThemeLight = light", light)
        frame.wait_for_function(
            "ink => getComputedStyle(document.querySelector('text')).fill == ink", arg=ink
        )


def test_a_picture_takes_the_notebooks_text_colour(page):
    page.set_content(f'<body style="color: rgb(1, 2, 3)">{Game(seed=0)._repr_html_()}')
    assert page.evaluate("getComputedStyle(document.querySelector('text')).fill") == "rgb(1, 2, 3)"


def test_hunt_replays(page, tmp_path):
    record = records.Record.from_moves(hunt.Game(10, seed=0), ["pass"] * 3)
    Replay(record).save_html(tmp_path / "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    page.keyboard.press("End")
    assert "Seat 3 to hunt or pass" in table(page)
    assert page.inner_text("#next") == "The game is unfinished."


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
        (["--html", "games.jsonl"], "would replace the records"),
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


def test_a_policy_that_raises_is_named_with_the_move(tmp_path):
    def broken(observation, mask):
        raise KeyError("oops")

    with pytest.raises(ValueError, match=r"policy broken, at move 1, raised KeyError.*test_replay"):
        Replay(short_record(), policy=broken).save_html(tmp_path / "a.html")
