"""The game in a terminal."""

import contextlib
import io
import sys

from rich.columns import Columns
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jailbreak_env.pictures.scene import TONES, Card, Pile, plural, seat_labels, sentence
from jailbreak_env.support.errors import printable
from jailbreak_env.support.signals import stop_requests
from jailbreak_experiments.human.sitting import Sitting
from jailbreak_experiments.replay.review import review_game, why_no_review
from jailbreak_experiments.replay.wording import with_suits
from jailbreak_experiments.reports.table import show

COMMANDS = "Type a move, or #1 for the first in the list. Also: hint, table, help, quit."
_SUIT_LETTERS = {"♠": "s", "♥": "h", "♦": "d", "♣": "c"}


class Terminal:
    def __init__(self, sitting: Sitting) -> None:
        self._sitting = sitting
        self._console = Console(highlight=False, markup=False, emoji=False)

    def play(self) -> None:
        """Play, keep the game however that ends, and offer a review of a finished one."""
        sitting = self._sitting
        try:
            self._play()
        finally:
            with stop_requests():  # a closing terminal can send several signals
                sitting.dismiss()
                sitting.save()
            if sitting.files.errors:
                raise next(iter(sitting.files.errors.values()))
            with contextlib.suppress(OSError):  # after a hang-up there is no terminal
                if not sitting.game.is_over:
                    self._say("You left the game.")
                self._say(f"For the same cards again, add --seed {sitting.seed}")
                for path in sitting.files.holding(sitting.record()):
                    self._say(f"The game is the last one in {path}")
        if sitting.game.is_over and not why_no_review(sitting.record()):
            answer = self._ask("Review your decisions? [y/N] ") or ""
            if answer.strip().lower() in ("y", "yes", "review"):
                show(review_game(sitting.record(), sitting.seat).table())

    def _play(self) -> None:
        """To the end of the game, `quit`, or the end of the input."""
        sitting = self._sitting
        if isinstance(sys.stdin, io.TextIOWrapper) and sys.stdin.errors == "strict":
            sys.stdin.reconfigure(errors="replace")  # a stray byte must not end the game
        if sys.stdin.isatty():
            with contextlib.suppress(ImportError):
                import readline  # noqa: F401 (gives `input` its editing keys and history)
        self._say(f"{sitting.spec.title}. You have seat {sitting.seat}.", "bold")
        self._help()
        for warning in sitting.warnings:
            self._say(warning, "red")
        while True:
            for words in sitting.opponents_move():
                self._say(self._with_suits(words))
            sitting.save()  # the save at the end reports what still fails
            self._show_table()
            if sitting.between_rounds:
                self._say("")
                sitting.next_round()
            elif sitting.table.is_over:
                self._say(sitting.outcome(), "bold")
                return
            elif not self._take_turn():
                return

    def _ask(self, prompt: str) -> str | None:
        """A line from the person, or None at the end of the input."""
        try:
            typed = input(prompt).lstrip("\ufeff")
        except EOFError:
            self._say("")
            return None
        if not sys.stdin.isatty():
            self._say(typed)
        return typed

    def _take_turn(self) -> bool:
        """Ask until a move is made. Returns False if the person leaves instead."""
        while True:
            typed = self._ask("Your move: ")
            if typed is None:
                return False
            command = typed.strip().lower()
            if command in ("quit", "exit", "q"):
                return False
            try:
                if command == "hint":
                    self._say(self._sitting.hint().words, "cyan")
                elif command in ("help", "?"):
                    self._help()
                elif command in ("table", "moves", "list"):
                    self._show_table()
                elif command:
                    self._say(self._with_suits(self._sitting.move(typed)))
                    return True
                else:
                    self._say(COMMANDS)
            except ValueError as error:
                self._say(f"{sentence(str(error))}.", "red")

    def _help(self) -> None:
        self._say(f"{self._sitting.spec.move_help}\n{COMMANDS}")

    def _show_table(self) -> None:
        sitting = self._sitting
        scene = sitting.scene()
        rows = Table.grid(padding=(0, 2))
        for pile in scene.middle:
            rows.add_row(f"  {pile.label}", "", self._pile(pile) or "empty")
        labels = seat_labels(len(scene.seats), sitting.names, 24)
        for number, (label, seat) in enumerate(zip(labels, scene.seats, strict=True)):
            marker = ">" if number == scene.to_move else " "
            cards = [self._pile(pile) for pile in seat.piles if pile.cards]
            note = f"({self._with_suits(seat.note)})" if seat.note else ""
            rows.add_row(
                Text(f"{marker} {label}", "bold" if number == sitting.seat else ""),
                plural(seat.score, "point"),
                Text("  ").join([*cards, Text(note, "dim")]),
            )
        self._say("")
        self._say(sentence(": ".join(filter(None, [scene.stage, scene.status]))), "bold")
        self._console.print(rows)
        moves = [
            Text.assemble((f"#{number} ", "dim"), name)
            for number, name in enumerate(sitting.moves(), 1)
        ]
        if moves:
            self._console.print(Columns(moves, padding=(0, 3)))

    def _pile(self, pile: Pile) -> Text:
        if pile.stacked and pile.cards:
            top = [self._card(pile.cards[0])] if pile.cards[0].face else []
            return Text(" ").join([*top, Text(plural(len(pile.cards), "card"))])
        return Text(" ").join(map(self._card, pile.cards))

    def _card(self, card: Card) -> Text:
        paper, ink = TONES[card.tone]
        if card.mark in _SUIT_LETTERS:
            plain = self._console.options.ascii_only
            words = card.face + (_SUIT_LETTERS[card.mark] if plain else card.mark)
        else:
            words = card.mark + card.face
        return Text.assemble((words or "?", f"{ink} on {paper}"))

    def _with_suits(self, words: str) -> str:
        return words if self._console.options.ascii_only else with_suits(words)

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(Text(printable(text), style), soft_wrap=not self._console.is_terminal)
