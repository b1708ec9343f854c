"""From an evaluation's games to its scores, their intervals, and the verdicts between them."""

import functools
import itertools

import numpy as np

from jailbreak_experiments.evaluation.official import has_met_a_panel
from jailbreak_experiments.evaluation.protocols import Protocol
from jailbreak_experiments.intervals import Estimate, holm, score_of, share_of_runs
from jailbreak_experiments.reports.table import Row
from jailbreak_experiments.tournament.groups import Groups
from jailbreak_experiments.tournament.outcomes import Outcomes


def figures_of(protocol: Protocol, outcomes: Outcomes, groups: Groups, is_official: bool) -> Row:
    """The `results` and `comparisons`. The groups' runs are the last of the measured entrants."""
    schedule = outcomes.schedule
    shares = protocol.win_shares(outcomes)
    scores = protocol.scores(outcomes)

    def score(who: int | slice) -> Row:
        return _estimate(scores[who], is_coarse=bool(protocol.ration)).under("score")

    def parts(who: int | slice) -> list[Row]:
        return [
            {"opponent": opponent, "players": size}
            | _estimate(shares[who, place, column], is_coarse=True).under("win_share")
            for place, opponent in enumerate(protocol.opponents)
            for column, size in enumerate(schedule.table_sizes)
        ]

    entrants = [
        entrant.describe()
        | score(index)
        | {"official": is_official and not has_met_a_panel(entrant)}
        | outcomes.faults_of(index, range(len(schedule.matches)))
        for index, entrant in enumerate(schedule.measured)
    ]
    first_run = len(entrants) - sum(map(len, groups.values()))
    results = [entrants[index] | {"parts": parts(index)} for index in range(first_run)]
    samples = list(scores[:first_run])
    for name, runs in groups.items():
        who = slice(first_run, first_run + len(runs))
        first_run = who.stop
        results.append(
            {
                "name": name,
                **score(who),
                "official": all(run["official"] for run in entrants[who]),
                "runs": entrants[who],
                "parts": parts(who),
            }
        )
        samples.append(scores[who])
    return {"results": results, "comparisons": _comparisons(results, samples)}


def _comparisons(results: list[Row], samples: list[np.ndarray]) -> list[Row]:
    """Of every pair, from each one's scores by deal. The verdicts hold together."""
    pairs = list(itertools.combinations(range(len(results)), 2))
    gains = holm([functools.partial(score_of, samples[a], samples[b]) for a, b in pairs])
    return [
        {
            "name": results[a]["name"],
            "other_name": results[b]["name"],
            **gain.under("score_gain"),
            "verdict": gain.verdict,
        }
        for (a, b), gain in zip(pairs, gains, strict=True)
    ]


def _estimate(shares: np.ndarray, is_coarse: bool) -> Estimate:
    """From shares at `[deal]` or `[run, deal]`. Those of one table are coarse: often 0 or 1."""
    runs = np.atleast_2d(shares)
    return share_of_runs(runs) if is_coarse or len(runs) > 1 else score_of(runs[0])
