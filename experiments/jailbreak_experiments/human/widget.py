"""The game in a notebook, played by clicking."""

import html
import itertools
import os
from collections.abc import Callable
from typing import Any

from jailbreak_env.engine.spec import MAIN_GAME
from jailbreak_env.pictures.layout import WIDTH, sentence
from jailbreak_env.support.errors import require_extra
from jailbreak_experiments.human.sitting import Sitting


def play(
    *opponents: Any,
    game: str = MAIN_GAME,
    seat: int | None = None,
    seed: int | None = None,
    position: Any = None,
    hint: Any = None,
    record: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Any:
    """A widget in which a person plays against policies. It needs the `notebook` extra.

    Args:
        opponents: one policy or name for all other seats, or one each from the person's left.
            The champion by default, or the game's baseline where the champion does not play.
        seat: the person's, by default the first to move.
        position: a position to start from, or the path of its JSON file.
        hint: the policy that gives hints, with the same default as the opponents.
        record: a file to which each game is added.
        options: rule options, such as `num_players=3`.
    """
    require_extra("notebook", "ipywidgets")
    sitting = Sitting(
        opponents,
        game=game,
        options=options,
        seat=seat,
        seed=seed,
        position=position,
        hint=hint,
        record=record,
    )
    return _Board(sitting).widget


class _Board:
    def __init__(self, sitting: Sitting) -> None:
        import ipywidgets as widgets

        self._sitting = sitting
        self._table, self._message, self._log = widgets.HTML(), widgets.HTML(), widgets.HTML()
        # Buttons are reused, since a widget lives until it is closed.
        self._compact = widgets.Layout(width="auto")
        self._buttons: dict[str, Any] = {}
        self._moves = widgets.Box(layout={"flex_flow": "row wrap"})
        self._typed = widgets.Text(placeholder="or type a move", continuous_update=False)
        self._typed.observe(self._on_typed, "value")
        self._hint = self._button("Hint", self._show_hint)
        controls = [self._hint, self._button("New game", self._new_game), self._typed]
        rules = widgets.HTML(
            f"<details><summary>How to play</summary><pre style='line-height:1.4'>"
            f"{_text(sitting.spec.move_help)}</pre></details>"
        )
        self.widget = widgets.VBox(
            [self._table, self._moves, widgets.HBox(controls), self._message, self._log, rules],
            layout={"max_width": f"{WIDTH + 8}px"},
        )
        self._go_on([])

    def _button(self, label: str, act: Callable[[], None]) -> Any:
        import ipywidgets as widgets

        button = widgets.Button(description=label, layout=self._compact)
        button.on_click(lambda _: self._attempt(act))
        return button

    def _attempt(self, act: Callable[[], None]) -> None:
        """A notebook shows a callback's exception nowhere near the widget, if at all."""
        try:
            act()
        except (ValueError, OSError) as error:
            self._say(f"{sentence(str(error))}.")

    def _on_typed(self, change: Any) -> None:
        if change["new"].strip():
            self._typed.value = ""
            self._attempt(lambda: self._move(change["new"]))

    def _move(self, typed: str) -> None:
        if self._sitting.moves():  # a click can arrive after the last move
            self._go_on([self._sitting.move(typed)])

    def _new_game(self) -> None:
        self._sitting.next_game()
        self._go_on([])

    def _show_hint(self) -> None:
        name, words = self._sitting.hint()
        for move, button in self._buttons.items():
            button.button_style = "warning" if move == name else ""
        self._say(words)

    def _go_on(self, news: list[str]) -> None:
        try:
            news.extend(self._sitting.opponents_move())
        finally:
            self._show(news)

    def _show(self, news: list[str]) -> None:
        sitting, moves = self._sitting, self._sitting.moves()
        self._table.value = f"<div style='line-height:0'>{sitting.picture().svg()}</div>"
        for move in itertools.filterfalse(self._buttons.__contains__, moves):
            self._buttons[move] = self._button(move, lambda move=move: self._move(move))  # type: ignore[misc]
        for button in self._buttons.values():
            button.button_style = ""
        self._moves.children = [self._buttons[move] for move in moves]
        self._hint.disabled = self._typed.disabled = not moves
        self._log.value = (
            "<div style='line-height:1.5;max-height:15em;overflow:auto'>"
            f"{'<br>'.join(map(_text, news))}</div>"
        )
        self._say(sitting.outcome() if sitting.game.is_over else "")

    def _say(self, words: str) -> None:
        self._message.value = f"<b>{_text(words)}</b>" if words else ""


def _text(words: str) -> str:
    """Safe from HTML, and from MathJax, which would typeset what lies between dollar signs."""
    return html.escape(words).replace("$", "<span>$</span>")
