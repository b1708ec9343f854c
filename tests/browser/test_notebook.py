"""The widget and saved notebooks, in JupyterLab."""

import contextlib
import re

import nbformat
import pytest
from playwright.sync_api import expect

from jailbreak_env import Game, records
from recorded import POSITION

pytestmark = pytest.mark.slow

STAND_IN = "A game of 1 A.M. Jailbreak. Run this cell to play, or to continue."
DECK, TAKE_7 = "draw from the deck", "take the 7 from the cell"
SETUP = f"""\
import functools
import jailbreak_env
from jailbreak_experiments import Replay, play

play = functools.partial(play, record=None)  # or each test would be offered the last one's game

def steady(observation, mask):
    return mask.argmax()

POSITION = {POSITION}"""


class Board:
    def __init__(self, lab, source):
        self.cell = lab.run(source)
        self.box = self.cell.locator(".jailbreak-board")
        self.log, self.entry = self.box.get_by_role("log"), self.box.locator("input").first
        self.table = self.box.locator(".jailbreak-table")

    def button(self, label):
        return self.box.get_by_role("button", name=label, exact=True)

    def click(self, *labels):
        """Each click waits for the answer, as a person would."""
        for label in labels:
            button = self.button(label).element_handle()
            button.click()
            button.wait_for_element_state("hidden")

    def settle(self):
        """Wait until the kernel has dealt with all that was sent to it."""
        self.button("Hint").click()
        expect(self.box).to_contain_text("Hint from")


@pytest.fixture(scope="module")
def lab(lab):
    lab.open("play.ipynb", nbformat.v4.new_notebook())
    lab.run(SETUP)
    return lab


@contextlib.contextmanager
def animations_stopped(page):
    devtools = page.context.new_cdp_session(page)
    devtools.send("Animation.setPlaybackRate", {"playbackRate": 0})
    try:
        yield
    finally:
        devtools.send("Animation.setPlaybackRate", {"playbackRate": 1})
        devtools.detach()


@pytest.mark.parametrize("gap_ms", [0, 250])
def test_a_double_click_makes_one_move(lab, gap_ms):
    board = Board(lab, "play(steady, hint=steady, position=POSITION | {'tunnel': [1]})")
    board.click("pass")
    board.button(DECK).hover()
    first = board.button(DECK).element_handle()
    with animations_stopped(lab.page):  # the board's pause is one, and a busy machine outlasts it
        lab.page.mouse.down(click_count=1)
        lab.page.mouse.up(click_count=1)
        if gap_ms:
            first.wait_for_element_state("hidden")
            expect(board.button(DECK)).to_be_visible()
            script = "(box, ms) => box.getAnimations().forEach(each => each.currentTime = ms)"
            board.box.evaluate(script, gap_ms)
        lab.page.mouse.down(click_count=2)
        lab.page.mouse.up(click_count=2)
    expect(board.table).to_contain_text("to draw one more")
    board.settle()
    assert board.log.inner_text() == "You passed, then drew 8 from the deck"


def test_only_enter_plays_what_was_typed(lab):
    board = Board(lab, "play(steady, hint=steady, position=POSITION)")
    board.entry.press_sequentially("3")
    board.table.click()
    board.settle()
    assert board.log.inner_text() == ""

    board.entry.click()
    lab.page.keyboard.type("45\n")
    expect(board.log).to_have_text("You played 3 L4 5")
    expect(board.entry).to_have_value("")
    lab.page.keyboard.type("hint\n")  # the box has kept the focus
    expect(board.box).to_contain_text("Hint from steady: draw from the deck")
    expect(board.entry).to_have_value("")
    board.entry.press_sequentially("7")
    board.table.click()
    board.entry.press("Enter")  # with no change to the text since it lost the focus
    expect(board.log).to_contain_text("took 7 from the cell")


def test_the_keyboard_keeps_its_place_from_move_to_move(lab):
    board = Board(lab, "play(steady, hint=steady, position=POSITION)")
    board.button("play 3").press("Enter")
    expect(board.button(DECK)).to_be_visible()
    lab.page.keyboard.press("Tab")
    lab.page.keyboard.press("Space")
    expect(board.log).to_have_text("You played 3, then drew 8 from the deck")


def test_a_round_ends_on_its_final_table_and_the_log_keeps_all(lab):
    board = Board(lab, "play(steady, hint=steady, position=POSITION, seed=0)")
    board.click("play 3 L4 5", TAKE_7, "stop", "play 7 7")
    expect(board.table).to_contain_text("The round is over")
    expect(board.log).to_contain_text("You played 7 7 and escaped")
    expect(board.log).to_contain_text("points by seat: 0, 4")
    board.click("Next round")
    expect(board.table).to_contain_text("Round 2 of 3")
    board.click("pass", DECK, DECK)
    board.settle()
    assert board.log.inner_text().startswith("You played 3 L4 5, then")
    lines, window = board.log.bounding_box(), board.log.locator("..").bounding_box()
    assert lines["height"] > window["height"]
    assert lines["y"] + lines["height"] == pytest.approx(window["y"] + window["height"], abs=1)


def test_a_finished_game_is_offered_a_review(lab):
    position = {**POSITION, "hands": [[3, 4, 5], [8]]}
    board = Board(lab, f"play(steady, hint=steady, position={position}, rounds=1)")
    board.click("play 3", DECK, "stop", "Review my moves")
    page = board.box.frame_locator("iframe")
    expect(page.locator("#words article:visible")).to_have_count(1)  # the page's script has run
    page.locator("#mistakes button").first.click()
    expect(page.locator(".verdict:visible")).to_contain_text("Better: play 3 4 5")
    assert page.locator("option").all_text_contents() == ["Seat 0: person"]


def test_the_stop_button_ends_a_review_and_the_kernel_lives_on(lab):
    lab.run(
        "from jailbreak_experiments.replay import review\n"
        "weigh = review.weigh\n"
        "review.weigh = lambda *given, **named: weigh(*given, deals=10**8)  # hours of search"
    )
    position = {**POSITION, "hands": [[3, 4, 5], [8]]}
    board = Board(lab, f"play(steady, hint=steady, position={position}, rounds=1)")
    board.click("play 3", DECK, "stop")
    board.button("Review my moves").click()
    expect(board.box).to_contain_text("moves played out")
    lab.command("notebook:interrupt-kernel")
    expect(board.box).to_contain_text("Stopped.")
    expect(board.box.locator("progress")).to_have_count(0)

    expect(lab.run("review.weigh = weigh; 6 * 7")).to_contain_text("42")
    expect(lab.notebook.get_by_role("button", name="Review my moves")).to_have_count(1)


def test_four_players_fit_a_laptop_and_a_split_pane(lab):
    lab.page.set_viewport_size({"width": 1366, "height": 768})
    board = Board(lab, "play(steady, hint=steady, num_players=4, seat=3, seed=0)")
    expect(board.log.locator(".new")).to_have_count(3)
    assert board.box.bounding_box()["height"] < lab.notebook.bounding_box()["height"] - 100

    lab.split_off(400)
    pane = lab.notebook.bounding_box()
    assert pane["width"] == pytest.approx(400, abs=30)
    parts = board.box.evaluate("""box => [...box.querySelectorAll("i, p, b, button, input")]
        .filter(part => part.checkVisibility())
        .map(part => [part.getBoundingClientRect().right, getComputedStyle(part).fontSize])""")
    assert max(right for right, _ in parts) <= pane["x"] + pane["width"]
    assert min(float(size.removesuffix("px")) for _, size in parts) >= 12
    lab.join_panes()


def test_a_game_outlives_its_kernel_and_its_notebook_reopens_without_errors(lab):
    source = "play(steady, hint=steady, position=POSITION, record='kept.jsonl')"
    board = Board(lab, source)
    board.click("play 3 L4 5", TAKE_7)
    assert "Run this cell" not in board.cell.inner_text()
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(board.cell.get_by_text(STAND_IN)).to_be_visible()
    expect(board.box).to_be_hidden()

    lab.command("docmanager:save")
    lab.command("application:close")
    lab.open("play.ipynb")
    old = lab.notebook.locator(".jp-Cell", has_text="kept.jsonl").locator(".jp-OutputArea")
    expect(old).to_contain_text("model not found")  # JupyterLab's own words, which stay hidden
    assert old.inner_text().strip() == STAND_IN

    old.click()  # new cells go below the active one
    lab.run(SETUP)
    board = Board(lab, source)
    expect(board.box.get_by_role("button")).to_have_text(["Continue my last game", "New game"])
    board.click("Continue my last game", "stop")
    expect(board.log).to_contain_text("You played 3 L4 5, then took 7 from the cell, then declined")
    (record,) = records.read(lab.folder / "kept.jsonl")
    assert record.moves[:3] == ["play 3 4 5", "draw 7", "stop"]


def test_an_untrusted_notebook_shows_clean_text(lab):
    """The last test, since it leaves another notebook open."""
    lab.run("play(steady, hint=steady, seed=0)")
    lab.run("jailbreak_env.Game(2, seed=0)")
    lab.run(
        "start = jailbreak_env.Game.from_position(POSITION | {'hands': [[3, 4, 5], [8]]})\n"
        "Replay(jailbreak_env.records.Record.from_moves(start, ['play 3']), review=True)"
    )
    content = lab.page.evaluate("jupyterapp.shell.currentWidget.content.model.toString()")
    saved = nbformat.reads(content, as_version=4)
    saved.cells = saved.cells[-3:]
    lab.open("saved.ipynb", saved)

    outputs = lab.notebook.locator(".jp-OutputArea")
    expect(outputs.nth(2)).to_contain_text("in 1 decision")
    texts = outputs.all_inner_texts()
    widget, picture, replay = (re.sub(r"^\[\d+\]:", "", text).strip() for text in texts)
    assert widget == STAND_IN
    assert picture == str(Game(2, seed=0))
    assert replay.startswith("Trust this notebook")  # with nothing left of the progress bar
    assert "No such comm" not in "".join(lab.log)
