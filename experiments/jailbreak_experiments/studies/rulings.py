"""How much play and the ladder would change under the other reading of two rulings."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from jailbreak_env.one_am.state import TABLE_SIZES, check_options
from jailbreak_experiments.intervals import mean_of, share_of
from jailbreak_experiments.reports.cells import percent, plus_minus
from jailbreak_experiments.reports.plot import Dot, Plot
from jailbreak_experiments.reports.table import Table
from jailbreak_experiments.studies.lab import Findings, Lab
from jailbreak_experiments.studies.rounds import Rounds

OURS = "ours"


def study(lab: Lab, deals: int) -> Findings:
    rows, play_lines, ladder_lines, dots = [], [], [], []
    steps = list(itertools.pairwise(lab.ladder))
    for players in TABLE_SIZES:
        usual = _measures(lab.self_play(lab.strongest, deals, num_players=players))
        for ruling, change in _rulings(players):
            options = {"num_players": players, **change}
            row: dict[str, Any] = {"policy": lab.strongest.name, "players": players}
            row |= {"ruling": ruling, "options": options}
            for name, values in _measures(lab.self_play(lab.strongest, deals, **options)).items():
                gains, bounded = values - usual[name], name == "by_escape"
                row |= (share_of(values) if bounded else mean_of(values)).under(name)
                if change:
                    gain = share_of(gains, -1, 1) if bounded else mean_of(gains)
                    row |= gain.under(f"{name}_change")
            row["ladder"] = [
                lab.duel(upper.name, upper.policy, lower, deals, **options) | {"among": lower.name}
                for lower, upper in steps
            ]
            row["order"] = _order(row["ladder"], 1 / players)
            rows.append(row)

            suffix, sign = ("_change", "+") if change else ("", "")
            play_lines.append(
                [
                    *(str(players), ruling),
                    percent(row, f"by_escape{suffix}", sign),
                    plus_minus(row, f"mean_points{suffix}", sign),
                    plus_minus(row, f"decisions{suffix}", sign, digits=1),
                ]
            )
            shares = [percent(step, "win_share") for step in row["ladder"]]
            ladder_lines.append([str(players), ruling, row["order"], *shares])
            place = f"{players} players" + (", our rulings" if ruling == OURS else f", {ruling}")
            dots.append(Dot(place, row["decisions"], row["decisions_ci"]))

    play = Table(
        f"Play with {lab.strongest.name} in every seat",
        ["players", "ruling", "rounds ended by escape", "points a game", "decisions a game"],
        play_lines,
        "Signed figures are changes from our rulings, on the same deals.",
        labels=2,
    )
    ladder = Table(
        "Win share of each policy among copies of the one below it",
        ["players", "ruling", "order", *(f"{up.name} among {low.name}" for low, up in steps)],
        ladder_lines,
        "The order holds if every interval is above a fair share.",
        labels=3,
    )
    plot = Plot(play.title, "decisions a game", dots)
    return Findings(rows, [play, ladder] if steps else [play], plot)


def _rulings(players: int) -> Iterator[tuple[str, dict[str, Any]]]:
    yield OURS, {}
    if players > 2:  # with two players, one escape has to end the round
        other = 1 if check_options({"num_players": players})["escapes_to_end"] == 2 else 2
        yield f"escapes_to_end={other}", {"escapes_to_end": other}
    yield "pass_on_empty_tunnel", {"pass_on_empty_tunnel": True}


def _measures(games: Rounds) -> dict[str, np.ndarray]:
    return {
        "by_escape": 1 - games.daybreaks,
        "mean_points": games.points.sum(axis=1).mean(axis=1),
        "decisions": games.decisions,
    }


def _order(ladder: list[dict[str, Any]], fair: float) -> str:
    if any(step["win_share_ci"][1] < fair for step in ladder):
        return "broken"
    return "holds" if all(step["win_share_ci"][0] > fair for step in ladder) else "unclear"
