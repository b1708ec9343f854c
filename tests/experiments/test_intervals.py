"""Do the 95% intervals cover the truth 95% of the time?"""

import functools

import numpy as np
import pytest
from scipy import stats

from jailbreak_experiments import arena
from jailbreak_experiments.intervals import (
    STAKES,
    anytime_share_of,
    evidence_above,
    figure_of,
    holm,
    mean_of,
    rate,
    score_of,
    share_of,
    slope_of,
)
from jailbreak_experiments.tournament.schedule import Schedule


def covers(interval, truth):
    return interval[0] <= truth <= interval[1]


@pytest.mark.parametrize("deals", [10, 100, 1000])
def test_exact_coverage_when_a_deal_is_won_or_lost_whole(deals):
    wins = np.arange(deals + 1)
    lows, highs = np.array([share_of(1.0 * (wins[1:] <= k)).interval for k in wins]).T
    truths = np.concatenate([np.geomspace(1e-5, 0.02, 100), np.linspace(0.02, 0.98, 400)])
    coverage = [stats.binom.pmf(wins, deals, p)[(lows <= p) & (p <= highs)].sum() for p in truths]
    assert min(coverage) > 0.92
    assert 0.945 < np.mean(coverage[100:]) < 0.97


@pytest.mark.parametrize(
    ("values", "chances"),
    [
        ((0, 0.5, 1), (0.25, 0.5, 0.25)),  # evenly matched
        ((0, 0.5, 1), (0.001, 0.989, 0.01)),  # nearly the same policy
        ((0, 0.25, 1), (0.98, 0.015, 0.005)),  # nearly hopeless
        ((0, 0.25, 0.5, 0.75), (0.2, 0.62, 0.16, 0.02)),  # four seats
        ((0.2, 0.4), (0.9, 0.1)),  # five seats and little spread
    ],
)
@pytest.mark.parametrize("deals", [30, 300])
def test_coverage_of_shares(values, chances, deals):
    samples = np.random.default_rng(0).choice(values, (1500, deals), p=chances)
    truth = np.dot(values, chances)
    assert np.mean([covers(share_of(sample).interval, truth) for sample in samples]) > 0.935


@pytest.mark.slow
def test_coverage_in_the_arena_itself():
    """Greedy against itself has a fair share and no margin, and a long run gives its points."""
    points = arena("greedy", "greedy", deals=60_000, seed=10**6).results[0]["mean_points"]
    runs = [arena("greedy", "greedy", deals=100, seed=seed) for seed in range(600)]
    for section, key, truth in [
        ("results", "win_share", 0.5),
        ("results", "margin", 0),
        ("results", "mean_points", points),
        ("comparisons", "win_share_gain", 0),
    ]:
        covered = [covers(getattr(run, section)[0][f"{key}_ci"], truth) for run in runs]
        assert 0.925 < np.mean(covered) < 0.985, key


@pytest.mark.slow
def test_the_verdicts_of_a_run_hold_together():
    """At a table of five equals, each of the ten verdicts alone would err once in twenty."""
    runs = [arena(*["greedy"] * 5, mixed=True, deals=150, rounds=1, seed=k) for k in range(150)]
    wrong = np.mean([any(row["verdict"] != "undecided" for row in r.comparisons) for r in runs])
    print(f"some verdict is wrong in {wrong:.1%} of runs")
    assert wrong <= 0.05


@pytest.mark.slow
def test_every_interval_holds_after_an_early_stop():
    """A run stops when luck has favoured the leader, so ordinary intervals would overstate."""
    run = {"game": "hunt", "players": 2, "max_hunts": 200}
    truth = arena("always-hunt", "random", deals=20_000, seed=10**6, **run).results[0]
    rows = [
        arena("always-hunt", "random", seed=seed, stop_early=True, **run).results[0]
        for seed in range(60)
    ]
    assert np.mean([row["games"] for row in rows]) < 1000
    for key in ("win_share", "mean_points", "margin"):
        covered = np.mean([covers(row[f"{key}_ci"], truth[key]) for row in rows])
        print(f"{key}: covered in {covered:.1%}")
        assert covered >= 0.95, key


@pytest.mark.parametrize("truths", [[0] * 6, [0, 0, 2, 2, 2, 2], [0.02] * 3 + [0.5] * 3])
def test_clear_verdicts_do_not_make_the_others_rash(truths):
    dice, wrong = np.random.default_rng(0), 0
    for _ in range(2000):
        samples = dice.normal(np.array(truths)[:, None], 1, (6, 30))
        found = holm([functools.partial(mean_of, sample) for sample in samples])
        right = [{"undecided", "better" if truth else "undecided"} for truth in truths]
        wrong += any(each.verdict not in ok for each, ok in zip(found, right, strict=True))
    assert wrong / 2000 < 0.06


def test_the_last_open_verdict_is_that_of_a_duel():
    close, clear = np.arange(30.0) - 10.5, np.arange(30.0) + 100
    assert mean_of(close, 0.05 / 4).verdict == "undecided"
    found = holm([functools.partial(mean_of, each) for each in (close, clear, clear, clear)])
    assert (found[0], found[0].verdict) == (mean_of(close), "better")


def test_no_wins_is_not_certainty():
    winner, loser = arena("heuristic", "random", deals=50).results
    assert (winner["win_share"], loser["win_share"]) == (1, 0)
    unseen = 1 - 0.025 ** (1 / 50)  # the exact bound for no successes in 50
    assert loser["win_share_ci"][0] == 0
    assert unseen < loser["win_share_ci"][1] < 1.3 * unseen
    assert winner["win_share_ci"] == pytest.approx([1 - loser["win_share_ci"][1], 1])


def test_one_deal_has_no_interval_for_points():
    assert mean_of(np.array([3.0])) == (3, None)
    assert "±" not in str(arena("greedy", "random", "random", deals=1))


def test_coverage_of_a_slope_with_dependent_seats():
    dice, covered = np.random.default_rng(0), []
    for _ in range(1000):
        causes = dice.integers(0, 3, (200, 1)) + dice.integers(0, 2, (200, 4))
        effects = 1.5 * causes + dice.normal(size=(200, 1)) + dice.normal(size=(200, 4))
        covered.append(covers(slope_of(causes, effects).interval, 1.5))
    assert 0.93 < np.mean(covered) < 0.97
    fitted = stats.linregress(causes.ravel(), effects.ravel()).slope
    assert slope_of(causes, effects).mean == pytest.approx(fitted)


def simulated_pairings(dice, ratings, players, deals):
    strengths = 10 ** (np.array(ratings) / 400)
    for one, own in enumerate(strengths):
        for other, rival in enumerate(strengths):
            if one != other:
                chance = own / (own + (players - 1) * rival)
                yield one, other, dice.binomial(players, chance, deals) / players


@pytest.mark.parametrize("players", [2, 5])
def test_ratings_recover_known_strengths(players):
    pairings = list(simulated_pairings(np.random.default_rng(0), [-200, 0, 300], players, 20_000))
    ratings = [estimate.mean for estimate in rate(pairings, players, anchor=1)]
    assert ratings == pytest.approx([-200, 0, 300], abs=5)


def test_a_ratings_interval_is_as_wide_as_the_delta_method_says():
    # Each of 400 deals is won or lost whole: the log-odds have a standard error of 2 / 20.
    (_, rating) = rate([(1, 0, np.arange(400.0) % 2)], 2, anchor=0)
    assert np.ptp(rating.interval) == pytest.approx(2 * 1.96 * 0.1 * 400 / np.log(10), rel=0.08)


def test_a_policy_with_no_wins_has_no_narrow_rating():
    (_, rating) = rate([(1, 0, np.zeros(100))], 2, anchor=0)
    assert rating.interval[0] < rating.mean - 400


def test_ratings_stay_finite_when_a_long_run_is_all_one_way(monkeypatch):
    monkeypatch.setattr("jailbreak_experiments.intervals.RESAMPLES", 40)
    sweep, even = np.ones(1_000_000), np.full(1_000_000, 0.5)
    pairings = [(one, other, sweep) for one in (2, 3) for other in (0, 1)]
    ratings = rate([*pairings, (0, 1, even), (3, 2, sweep)], 2, anchor=0)
    assert abs(ratings[1].mean) < 1
    assert 2000 < ratings[2].interval[0] < ratings[2].mean < ratings[3].mean < 10_000


@pytest.mark.slow
def test_coverage_of_ratings(monkeypatch):
    monkeypatch.setattr("jailbreak_experiments.intervals.RESAMPLES", 120)
    dice, truths, covered = np.random.default_rng(0), [0, -150, 100, 250], []
    for _ in range(40):
        estimates = rate(list(simulated_pairings(dice, truths, 3, 60)), 3, anchor=0)
        covered += [covers(estimates[k].interval, truths[k]) for k in (1, 2, 3)]
    assert 0.88 < np.mean(covered) < 1


def runs_of_one_method(dice, runs, seed_spread, deal_spread, deals=40):
    """Scores at `[run, deal]`: an effect of the run, one of the deal, and noise."""
    effects = dice.normal(0, seed_spread, (runs, 1)) + dice.normal(0, deal_spread, deals)
    return 0.5 + effects + dice.normal(0, 0.05, (runs, deals))


@pytest.mark.parametrize(
    ("sizes", "spreads"),
    [((3, 3), (0.05, 0.04)), ((3, 3), (0.01, 0.04)), ((3, 3), (0, 0.2)), ((2, 10), (0.05, 0.04))],
)
def test_groups_of_one_method_are_seldom_called_different(sizes, spreads):
    dice, different, covered = np.random.default_rng(0), [], []
    for _ in range(1000):
        both = runs_of_one_method(dice, sum(sizes), *spreads)
        different.append(score_of(both[: sizes[0]], both[sizes[0] :]).verdict != "undecided")
        covered.append(covers(score_of(both[: sizes[0]]).interval, 0.5))
    print(sizes, spreads, f"different: {np.mean(different):.1%}, covered: {np.mean(covered):.1%}")
    assert np.mean(different) <= 0.05
    assert np.mean(covered) > 0.94


def test_runs_that_play_alike_have_the_interval_of_one():
    shares = np.random.default_rng(0).uniform(size=50)
    over_deals = stats.ttest_1samp(shares, 0).confidence_interval()
    assert score_of(np.array([shares] * 3)).interval == pytest.approx(list(over_deals))


def test_a_few_deals_that_happen_to_agree_give_no_verdict():
    assert figure_of(np.ones(5), np.zeros(5)).verdict == "undecided"  # by chance, once in 16
    assert figure_of(np.ones(6), np.zeros(6)).verdict == "better"


def test_with_no_spread_between_deals_the_interval_is_welchs():
    ours, theirs = np.array([0.50, 0.56, 0.59]), np.array([0.40, 0.41, 0.45])
    gain = score_of(np.outer(ours, np.ones(9)), np.outer(theirs, np.ones(9)))
    welch = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
    assert (gain.interval, gain.verdict) == (pytest.approx(list(welch)), "better")


def test_evidence_needs_a_fortyfold_gain():
    # Against a mean of 1/2, a win multiplies a gambler's wealth by 1 + its stake.
    wealth = np.mean((1 + STAKES) ** 9)
    assert evidence_above(0.5, np.ones(1), np.array([9])) == pytest.approx(np.log(wealth / 40))


@pytest.mark.slow
@pytest.mark.parametrize(("share", "duels"), [(0.5, 500), (0.52, 100), (0.55, 100), (0.6, 100)])
def test_stopping_early_errs_seldom_and_saves_deals(share, duels):
    """Two-player duels of at most 10,000 deals, with a look wherever the arena takes one."""
    looks = Schedule(None, "duel", (), 2, (), 10_000, 0, growing=True).stages()
    dice, wins, stops = np.random.default_rng(0), np.array([0, 0.5, 1]), []
    chances = stats.binom.pmf([0, 1, 2], 2, share)
    for _ in range(duels):
        for counts in dice.multinomial(np.diff([0, *looks]), chances).cumsum(axis=0):
            if max(evidence_above(0.5, wins, counts), evidence_above(0.5, 1 - wins, counts)) > 0:
                break
        verdict = anytime_share_of(np.repeat(2 * wins - 1, counts), -1, 1).verdict
        assert verdict != "undecided" or counts.sum() == 10_000
        stops.append((counts.sum(), verdict == "better", verdict == "worse"))
    deals, better, worse = np.mean(stops, axis=0)
    print(f"share {share}: better {better:.1%}, worse {worse:.1%}, after {deals:.0f} deals")
    assert worse + better * (share == 0.5) <= 0.05
    assert share < 0.55 or (better == 1 and deals < 1000)
