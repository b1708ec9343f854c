"""The widget in which a person plays by clicking."""

import functools
from collections.abc import Callable, Mapping

import ipywidgets as widgets
from IPython.display import display
from markupsafe import Markup

from jailbreak_env.pictures import markup
from jailbreak_env.pictures.scene import plural
from jailbreak_env.records.record import UNFINISHED, Record
from jailbreak_env.support.files import PathLike
from jailbreak_experiments.human.saving import FILE
from jailbreak_experiments.human.sitting import Sitting
from jailbreak_experiments.human.text_box import TextBox
from jailbreak_experiments.replay.replay import Replay
from jailbreak_experiments.replay.review import review_game, why_no_review
from jailbreak_experiments.replay.wording import scene_with_suits, with_suits
from jailbreak_experiments.reports import render

Act = Callable[[], object]


class Board(widgets.VBox):
    """The widget that `play` returns.

    It shows either the game with its controls, or a question with nothing but its answers.
    """

    def __init__(self, sitting: Sitting) -> None:
        self._sitting = sitting
        self._was_used = False
        self._pause_classes = ["jailbreak-even", "jailbreak-odd"]  # board.html explains them
        self._retired: tuple[widgets.Button, ...] = ()
        # All buttons share these two, which are widgets themselves.
        self._button_layout = widgets.Layout(width="auto")
        self._button_style = widgets.ButtonStyle()

        self._table = widgets.HTML()
        self._choices = _row()
        self._choices.tabbable = False  # it can be given the focus, but Tab does not stop at it
        self._message = widgets.HTML()
        self._review = widgets.HTML()
        self._save_status = widgets.HTML()
        self._move_row = _row()
        self._move_controls = [
            TextBox("or type a move, hint or help", self._on_typed),
            self._button("Hint", self._hint),
            self._button("New game", self._ask_to_leave, stays=False),
        ]
        file = TextBox("one more file", self._save_and_report)
        self._save_row = _row()
        self._save_controls = [
            self._save_status,
            file,
            self._button("Save", lambda: self._save_and_report(file.value.strip())),
        ]
        style = Markup(markup.style())
        rules = widgets.HTML(render("human/board.html", table_style=style, spec=sitting.spec))
        super().__init__(
            [
                self._table,
                self._choices,
                self._message,
                self._move_row,
                self._review,
                self._save_row,
                rules,
            ]
        )
        self.add_class("jailbreak-board")
        if not self._offer_last_game():
            self._go_on()

    @property
    def record(self) -> Record:
        """The game so far. `Replay` shows it from your seat alone, until it is over."""
        return self._sitting.record()

    def save(self, path: PathLike | None = None) -> None:
        """Store the game now.

        Args:
            path: one more file of records, which from now on gets each move too. Without it, the
                files that the widget has are tried again.

        Raises:
            OSError: if such a file cannot be written.
        """
        files = self._sitting.files
        wanted = [files.add(path or FILE)] if path or not files.paths else files.paths
        self._store()
        if not self._was_used:  # the cell may have been run again, with the last game in that file
            self._offer_last_game()
        for file in wanted:
            if file in files.errors:
                raise files.errors[file]

    def __repr__(self) -> str:
        """What a saved notebook shows in the widget's place."""
        return f"A game of {self._sitting.spec.title}. Run this cell to play, or to continue."

    def _ipython_display_(self) -> None:
        """A widget dies with its kernel. In JupyterLab, the output before it then stands in."""
        display({"text/html": render("human/stand_in.html", words=repr(self))}, raw=True)
        display(self._repr_mimebundle_(), raw=True)

    # What the person asks for

    def _attempt(self, act: Act) -> None:
        """A notebook shows a callback's exception nowhere near the widget, if at all."""
        self._was_used = True
        try:
            act()
        except (ValueError, OSError) as error:
            self._say(f"{error}.")
        except KeyboardInterrupt:
            self._say("Stopped.")

    def _on_typed(self, typed: str) -> None:
        command = typed.lower()
        if command == "hint":
            self._attempt(self._hint)
        elif command in ("help", "?"):
            self._message.value = Markup("<pre>{}</pre>").format(self._sitting.spec.move_help)
        elif command in ("next", "next round") and self._sitting.between_rounds:
            self._attempt(self._next_round)
        else:
            self._attempt(lambda: self._move(typed))

    def _move(self, typed: str) -> None:
        self._sitting.move(typed)
        self._go_on()

    def _next_round(self) -> None:
        self._sitting.next_round()
        self._go_on()

    def _next_game(self) -> None:
        self._sitting.next_game()
        self._review.value = ""
        self._go_on()

    def _resume(self, record: Record) -> None:
        self._sitting.resume(record)
        self._go_on()
        if record.end != UNFINISHED:
            self._show_review()

    def _hint(self) -> None:
        hint = self._sitting.hint()
        for button in self._choices.children:
            button.button_style = "warning" if button.description == hint.move else ""
        self._say(hint.words)

    def _show_review(self) -> None:
        def show(html: str) -> None:
            self._review.value = html

        replay = Replay(self.record, seat=self._sitting.seat)
        replay.review = review_game(replay.record, self._sitting.seat, show)
        show(replay._repr_html_())
        self._show_game()

    def _save_and_report(self, path: str) -> None:
        self._was_used = True
        try:
            self.save(path)
        except (ValueError, OSError) as error:
            self._save_status.value = _alarm(error)

    def _go_on(self) -> None:
        """Let the opponents move. The game is stored and shown even if one of them fails."""
        try:
            list(self._sitting.opponents_move())
        finally:
            self._store()
            self._show_game()
        if self._sitting.game.is_over:
            self._sitting.dismiss()

    def _store(self) -> None:
        files = self._sitting.files
        self._sitting.save()
        working = " and ".join(str(path) for path in files.paths if path not in files.errors)
        lines = [_alarm(error) for error in files.errors.values()]
        if working:
            lines.append(markup.text(f"each move is saved in {working}"))
        self._save_status.value = "<br>".join(lines) or "Not saved"

    # Questions

    def _offer_last_game(self) -> bool:
        """Returns whether there is an earlier game to continue or to review."""
        last = self._sitting.last_game()
        if last is None:
            return False
        if last.end == UNFINISHED:
            label = "Continue my last game"
            question = f"You left a game after {plural(len(last.moves), 'move')}."
        elif not why_no_review(last):
            label = "Review my last game"
            question = "Your last game is over."
        else:
            return False
        self._table.value = ""
        self._ask(question, {label: lambda: self._resume(last), "New game": self._go_on})
        return True

    def _ask_to_leave(self) -> None:
        if not self._sitting.has_moved:
            self._next_game()
            return
        is_saved = self._sitting.files.holding(self.record)
        fate = "stays in its file" if is_saved else "is not saved, and will be lost"
        answers = {"Keep this game": self._show_game, "Start a new game": self._next_game}
        self._ask(f"Leave this game? It {fate}.", answers)

    def _ask(self, question: str, answers: Mapping[str, Act]) -> None:
        self._move_row.children = ()
        self._save_row.children = ()
        self._offer(answers)
        self._say(question)

    # Drawing

    def _show_game(self) -> None:
        sitting = self._sitting
        own_turns = [index for index, turn in enumerate(sitting.turns) if turn.seat == sitting.seat]
        self._table.value = render(
            "human/table.html",
            table=Markup(markup.table(scene_with_suits(sitting.scene()), sitting.names)),
            turns=[Markup(markup.text(with_suits(turn.words))) for turn in sitting.turns],
            last_own_turn=max(own_turns, default=-1),
        )
        self._move_row.children = self._move_controls
        self._save_row.children = self._save_controls
        self._offer(self._game_choices())
        if sitting.game.is_over:
            self._say(sitting.outcome())
        else:
            self._say("" if sitting.has_moved else " ".join(sitting.warnings))

    def _game_choices(self) -> dict[str, Act]:
        sitting = self._sitting
        if sitting.between_rounds:
            return {"Next round": self._next_round}
        if sitting.game.is_over:
            if self._review.value or why_no_review(self.record):
                return {}
            return {"Review my moves": self._show_review}
        if sitting.table.to_move != sitting.seat:  # an opponent failed, or was stopped
            return {"Try again": self._go_on}
        return {
            move: functools.partial(self._move, f"#{number}")
            for number, move in enumerate(sitting.moves(), 1)
        }

    def _offer(self, choices: Mapping[str, Act]) -> None:
        """Buttons for this turn alone: a click that arrives after the table changed is void."""
        self._pause_classes.reverse()
        self.add_class(self._pause_classes[0])
        self.remove_class(self._pause_classes[1])
        # A late click on a closed button would put "No such comm" in the log, so they wait a turn.
        for button in self._retired:
            button.close()
        self._retired = self._choices.children
        buttons = [self._button(label, act, stays=False) for label, act in choices.items()]
        self._choices.children = buttons

    def _button(self, label: str, act: Act, stays: bool = True) -> widgets.Button:
        """One that does not stay hands the focus to the choices, so that Tab goes on from there."""

        def on_click(button: widgets.Button) -> None:
            if button in self._retired:
                return
            if not stays:
                self._choices.focus()
            self._attempt(act)

        button = widgets.Button(
            description=label, layout=self._button_layout, style=self._button_style
        )
        button.on_click(on_click)
        return button

    def _say(self, words: str) -> None:
        self._message.value = f"<b>{markup.text(words)}</b>" if words else ""


def _row() -> widgets.Box:
    return widgets.Box(layout={"flex_flow": "row wrap"})


def _alarm(error: Exception) -> str:
    words = markup.text(f"not saved: {error}. Try again, or name another file.")
    return f'<b class="jailbreak-alarm">{words}</b>'
