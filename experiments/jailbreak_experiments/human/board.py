"""The widget in which a person plays by clicking."""

import asyncio
import contextlib
import functools
import html
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
from IPython.core.formatters import HTMLFormatter

from jailbreak_env.pictures.layout import WIDE
from jailbreak_env.pictures.words import sentence
from jailbreak_experiments.human.sitting import Sitting
from jailbreak_experiments.progress import html_progress
from jailbreak_experiments.replay.replay import Replay
from jailbreak_experiments.replay.review import review_game, why_no_review

# The second click of a double click may land on whatever button has taken the first one's place.
# So the mouse is ignored for a moment after each change: a new animation's name restarts it.
_PAUSES = ("jailbreak-even", "jailbreak-odd")
_STYLE = "".join(
    f".{name} {{animation: {name} .4s}} @keyframes {name} {{from, to {{pointer-events: none}}}}"
    for name in _PAUSES
)
TEXT_DELAY = 0.5  # seconds within which the typed text follows its Enter key


class Board(widgets.VBox):
    def __init__(self, sitting: Sitting) -> None:
        self._sitting, self._news, self._turn = sitting, list[str](), 0
        self._table, self._message, self._history, self._review = (widgets.HTML() for _ in range(4))
        self._compact, self._button_style = widgets.Layout(width="auto"), widgets.ButtonStyle()
        self._moves, self._controls = (widgets.Box(layout={"flex_flow": "row wrap"}) for _ in "ab")
        self._buttons: list[widgets.Button] = []
        self._retired: list[widgets.Button] = []
        self._entry = _Entry(lambda typed: self._attempt(lambda: self._move(typed)))
        rules = widgets.HTML(
            f"<style>{_STYLE}</style><details><summary>How to play</summary>"
            f"<pre style='line-height:1.4'>{_text(sitting.spec.move_help)}</pre></details>"
        )
        parts = [self._moves, self._controls, self._message, self._review, self._history, rules]
        super().__init__([self._table, *parts], layout={"max_width": f"{WIDE + 8}px"})
        self._go_on()

    def __repr__(self) -> str:
        """What a saved notebook shows in the widget's place."""
        return f"A game of {self._sitting.spec.title}. Run this cell to play."

    def _attempt(self, act: Callable[[], None]) -> None:
        """A notebook shows a callback's exception nowhere near the widget, if at all."""
        try:
            act()
        except (ValueError, OSError) as error:
            self._say(f"{sentence(str(error))}.")

    def _move(self, typed: str) -> None:
        self._news.append(self._sitting.move(typed))
        self._entry.value = ""
        self._go_on()

    def _next_round(self) -> None:
        self._sitting.next_round()
        self._go_on()

    def _new_game(self) -> None:
        self._sitting.next_game()
        self._news.clear()
        self._review.value = ""
        self._go_on()

    def _hint(self) -> None:
        name, words = self._sitting.hint()
        for button in self._moves.children:
            button.button_style = "warning" if button.description == name else ""
        self._say(words)

    def _show_review(self) -> None:
        show = functools.partial(setattr, self._review, "value")
        replay = Replay(self._sitting.record(), all_hands=True)
        replay.review = review_game(replay.record, progress=functools.partial(html_progress, show))
        show(HTMLFormatter()(replay))
        self._show()

    def _go_on(self) -> None:
        try:
            self._news.extend(self._sitting.opponents_move())
        finally:
            self._show()
        if self._sitting.game.is_over:
            self._sitting.leave()

    def _show(self) -> None:
        sitting, is_over = self._sitting, self._sitting.game.is_over
        self._turn += 1
        self.add_class(_PAUSES[self._turn % 2]).remove_class(_PAUSES[1 - self._turn % 2])
        # A late click on a closed button would put "No such comm" in the log, so they wait a turn.
        for button in self._retired:
            button.close()
        self._retired, self._buttons = self._buttons, []

        self._table.value = f"<div style='line-height:0'>{sitting.picture().html()}</div>"
        moves = [
            self._button(name, functools.partial(self._move, f"#{number}"))
            for number, name in enumerate(sitting.moves(), 1)
        ]
        hint = self._button("Hint", self._hint)
        hint.disabled = self._entry.disabled = not moves
        if sitting.between_rounds:
            moves = [self._button("Next round", self._next_round)]
        controls = [hint, self._button("New game", self._new_game)]
        if is_over and not self._review.value and not why_no_review(sitting.record()):
            controls.append(self._button("Review this game", self._show_review))
        self._moves.children, self._controls.children = moves, [*controls, self._entry]
        # A reversed column keeps its scroll at the bottom, where the newest line is.
        lines = "<br>".join(map(_text, self._news))
        self._history.value = (
            "<div style='display:flex;flex-direction:column-reverse;max-height:15em;overflow:auto'>"
            f"<div role='log' style='line-height:1.5'>{lines}</div></div>"
        )
        self._say(sitting.outcome() if is_over else "")

    def _button(self, label: str, act: Callable[[], None]) -> widgets.Button:
        """A button for this turn alone: a click that arrives after the table changed is void."""
        button = widgets.Button(description=label, layout=self._compact, style=self._button_style)
        button.on_click(lambda _: self._attempt(act) if button in self._buttons else None)
        self._buttons.append(button)
        return button

    def _say(self, words: str) -> None:
        self._message.value = f"<b>{_text(words)}</b>" if words else ""


class _Entry(widgets.Text):
    """A box that hands over its text on Enter, and not when it loses the focus.

    The browser reports Enter first, and then the text, but only if that has changed. Sending each
    keystroke instead would not do: they are held back while the kernel is busy, and Enter is not.
    """

    value: str

    def __init__(self, take: Callable[[str], None]) -> None:
        super().__init__(placeholder="or type a move, and press Enter", continuous_update=False)
        self._take, self._entered = take, False
        self.on_msg(self._on_message)
        self.observe(lambda _change: self._hand_over(), "value")

    def _on_message(self, _widget: Any, content: dict[str, Any], _buffers: Any) -> None:
        if content.get("event") == "submit":
            self._entered = True
            with contextlib.suppress(RuntimeError):  # outside a kernel, nothing is on its way
                asyncio.get_running_loop().call_later(TEXT_DELAY, self._hand_over)
                return
            self._hand_over()

    def _hand_over(self) -> None:
        entered, self._entered = self._entered, False
        if entered and self.value.strip():
            typed, self.value = self.value, ""
            self._take(typed)


def _text(words: str) -> str:
    """Safe from HTML, and from MathJax, which would typeset what lies between dollar signs."""
    return html.escape(words).replace("$", "<span>$</span>")
