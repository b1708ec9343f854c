"""The widget in which a person plays by clicking."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets as widgets
from IPython.display import display
from markupsafe import Markup

from jailbreak_env.pictures import markup
from jailbreak_env.records import Record
from jailbreak_env.support.files import PathLike
from jailbreak_experiments.human.sitting import FILE, Sitting
from jailbreak_experiments.replay.replay import Replay
from jailbreak_experiments.replay.review import review_game, why_no_review
from jailbreak_experiments.reports import render

TEXT_DELAY = 0.5  # seconds within which the typed text follows its Enter key

Act = Callable[[], None]


class Board(widgets.VBox):
    def __init__(self, sitting: Sitting) -> None:
        self._sitting, self._unfinished = sitting, sitting.left_unfinished()
        self._pauses = ["jailbreak-even", "jailbreak-odd"]  # classes that board.html explains
        self._table, self._message, self._review, self._kept = (widgets.HTML() for _ in range(4))
        self._compact, self._button_style = widgets.Layout(width="auto"), widgets.ButtonStyle()
        self._choices, self._retired = _row(), list[widgets.Button]()
        entry = _Entry(lambda typed: self._attempt(lambda: self._typed(typed)))
        hint, new_game = self._button("Hint", self._hint), self._button("New game", self._ask)
        file = widgets.Text(placeholder="another file", continuous_update=False)
        save = self._button("Save", lambda: self.save(file.value.strip() or None))
        controls, saving = _row(entry, hint, new_game), _row(self._kept, file, save)
        style = Markup(markup.style())
        rules = widgets.HTML(render("human/board.html", table_style=style, spec=sitting.spec))
        parts = [self._table, self._choices, self._message, controls, self._review, saving, rules]
        super().__init__(parts)
        self.add_class("jailbreak-board")
        self._go_on()

    @property
    def record(self) -> Record:
        """The game so far."""
        return self._sitting.record()

    def save(self, path: PathLike | None = None) -> None:
        """Store the game now. With `path`, in that file of records, which then gets each move."""
        self._sitting.store_in(path or self._sitting.path or FILE)
        self._keep()
        self._sitting.save()  # raises if that failed

    def __repr__(self) -> str:
        """What a saved notebook shows in the widget's place."""
        return f"A game of {self._sitting.spec.title}. Run this cell to play, or to continue."

    def _ipython_display_(self) -> None:
        """A widget dies with its kernel. In JupyterLab, the output before it then stands in."""
        display({"text/html": render("human/stand_in.html", words=repr(self))}, raw=True)
        display(self._repr_mimebundle_(), raw=True)

    def _attempt(self, act: Act) -> None:
        """A notebook shows a callback's exception nowhere near the widget, if at all."""
        try:
            act()
        except (ValueError, OSError) as error:
            self._say(f"{error}.")

    def _typed(self, typed: str) -> None:
        if typed.strip().lower() == "hint":
            self._hint()
        elif typed.strip().lower() in ("next", "next round") and self._sitting.between_rounds:
            self._go_on(self._sitting.next_round)
        else:
            self._go_on(functools.partial(self._sitting.move, typed))

    def _hint(self) -> None:
        name, words = self._sitting.hint()
        for button in self._choices.children:
            button.button_style = "warning" if button.description == name else ""
        self._say(words)

    def _ask(self) -> None:
        """Before a new game takes this one off the table."""
        start = functools.partial(self._go_on, self._sitting.next_game)
        if not self._sitting.has_moved:
            start()
            return
        self._offer({"Keep this game": self._show, "Start a new game": start})
        fate = "stays in its file" if self._sitting.is_saved else "is not saved, and will be lost"
        self._say(f"Leave this game? It {fate}.")

    def _show_review(self) -> None:
        show = functools.partial(setattr, self._review, "value")
        replay = Replay(self.record, seat=self._sitting.seat)
        replay.review = review_game(replay.record, self._sitting.seat, show)
        show(replay._repr_html_())
        self._show()

    def _go_on(self, act: Callable[[], Any] | None = None) -> None:
        """Do what the person chose, and let the opponents move. The game is kept if one fails."""
        try:
            if act:
                act()
                self._unfinished, self._review.value = None, ""
            list(self._sitting.opponents_move())
        finally:
            self._keep()
            self._show()
        if self._sitting.game.is_over:
            self._sitting.dismiss()

    def _keep(self) -> None:
        path = self._sitting.path
        try:
            self._sitting.save()
            self._kept.value = markup.text(f"each move is saved in {path}" if path else "not saved")
        except OSError as error:
            why = markup.text(f"not saved: {error}. Try again, or name another file.")
            self._kept.value = f'<b class="jailbreak-alarm">{why}</b>'

    def _show(self) -> None:
        sitting = self._sitting
        seats = [seat for seat, _ in sitting.turns]
        self._table.value = render(
            "human/table.html",
            table=Markup(markup.table(sitting.scene(), sitting.names)),
            turns=[Markup(markup.text(words)) for _, words in sitting.turns],
            known=max((at for at, seat in enumerate(seats) if seat == sitting.seat), default=-1),
        )
        choices: dict[str, Act] = {
            name: functools.partial(self._typed, f"#{number}")
            for number, name in enumerate(sitting.moves(), 1)
        }
        words = "" if sitting.has_moved else " ".join(sitting.warnings)
        if sitting.between_rounds:
            choices["Next round"] = functools.partial(self._go_on, sitting.next_round)
        elif sitting.game.is_over:
            words = sitting.outcome()
            if not (self._review.value or why_no_review(self.record)):
                choices["Review my moves"] = self._show_review
        elif not choices:  # an opponent has failed
            choices["Try again"] = self._go_on
        if self._unfinished:
            resume = functools.partial(sitting.resume, self._unfinished)
            choices["Continue my last game"] = functools.partial(self._go_on, resume)
            words = f"You left a game after {len(self._unfinished.moves)} moves. {words}"
        self._offer(choices)
        self._say(words)

    def _offer(self, choices: Mapping[str, Act]) -> None:
        """Buttons for this turn alone: a click that arrives after the table changed is void."""
        self._pauses.reverse()
        self.add_class(self._pauses[0]).remove_class(self._pauses[1])
        # A late click on a closed button would put "No such comm" in the log, so they wait a turn.
        for button in self._retired:
            button.close()
        self._retired = self._choices.children
        self._choices.children = [self._button(label, act) for label, act in choices.items()]

    def _button(self, label: str, act: Act) -> widgets.Button:
        button = widgets.Button(description=label, layout=self._compact, style=self._button_style)
        button.on_click(lambda _: None if button in self._retired else self._attempt(act))
        return button

    def _say(self, words: str) -> None:
        self._message.value = f"<b>{markup.text(words)}</b>" if words else ""


def _row(*parts: widgets.Widget) -> widgets.Box:
    return widgets.Box(parts, layout={"flex_flow": "row wrap"})


class _Entry(widgets.Text):
    """A box that hands over its text on Enter, and not when it loses the focus.

    The browser reports Enter first, and then the text, but only if that has changed. Sending each
    keystroke instead would not do: they are held back while the kernel is busy, and Enter is not.
    """

    value: str

    def __init__(self, take: Callable[[str], None]) -> None:
        super().__init__(placeholder="or type a move, or hint", continuous_update=False)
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
