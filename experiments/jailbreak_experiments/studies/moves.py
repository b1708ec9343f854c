"""What shooting ahead and the optional draw are worth, to a policy that is denied them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jailbreak_env.engine.policy import BatchPolicy, Policy, as_player
from jailbreak_env.engine.view import Views
from jailbreak_env.one_am.actions import DRAW_DECK, SHOOT, STOP
from jailbreak_env.one_am.spec import SPEC
from jailbreak_env.one_am.state import OPTIONAL_DRAW, TABLE_SIZES, TURN
from jailbreak_env.support.copies import copy_array
from jailbreak_experiments.reports.cells import percent, plus_minus
from jailbreak_experiments.reports.plot import Dot, Plot
from jailbreak_experiments.reports.table import Table
from jailbreak_experiments.studies.lab import Findings, Lab

# The phase in which each move is offered, and its actions. Some other move is always legal.
MOVES = {
    "shooting ahead": (TURN, range(SHOOT, DRAW_DECK)),
    "the optional draw": (OPTIONAL_DRAW, range(DRAW_DECK, STOP)),
}


class Masked(BatchPolicy):
    """A policy that is shown some actions as illegal, and so picks its best of the rest."""

    def __init__(self, policy: Policy, phase: int, actions: Sequence[int]) -> None:
        super().__init__(0)
        self.policy, self.phase, self.actions = policy, phase, actions

    def act_batch(self, views: Views) -> Any:
        states = copy_array(views.states)
        forbidden = np.zeros(64 * states["legal"].shape[1], bool)
        forbidden[self.actions] = True
        words = np.packbits(forbidden, bitorder="little").view("<i8")
        states["legal"][states["phase"] == self.phase] &= ~words
        masked = Views(views.spec, states, views.options, views.seeds, views.log)
        return as_player(self.policy, SPEC).decide(masked)


class MaskedWithMemory(Masked):
    def new_game(self, seat: int, seed: int) -> Masked:
        seated = as_player(self.policy, SPEC).new_game(seat, seed)
        return Masked(seated.policy, self.phase, self.actions)


def study(lab: Lab, deals: int) -> Findings:
    subject = lab.strongest
    mask = MaskedWithMemory if as_player(subject.policy, SPEC).remembers else Masked
    rows, lines, dots = [], [], []
    for players in TABLE_SIZES:
        for move, (phase, actions) in MOVES.items():
            masked = mask(subject.policy, phase, actions)
            row = lab.duel(subject.name, masked, subject, deals, num_players=players)
            rows.append({**row, "without": move})
            figures = [f"{1 / players:.1%}", percent(row, "win_share")]
            lines.append([str(players), move, *figures, plus_minus(row, "margin", "+")])
            place, series = f"{players} players", f"without {move}"
            dots.append(Dot(place, row["win_share"], row["win_share_ci"], series, 1 / players))
    title = f"One {subject.name} without a move, among copies that have it"
    headings = ["players", "without", "fair share", "win share", "margin"]
    return Findings(
        rows,
        [Table(title, headings, lines, "The policy was not retrained for the mask.", labels=2)],
        Plot(title, "win share; the dashed line is a fair share", dots, 100, "%"),
    )
