"""The score, for policies and for groups of runs."""

import dataclasses
import json
import random
import secrets
import shlex
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

import jailbreak_agents
from arena_tools import csv_rows, first_legal, jailbreak
from jailbreak_agents.networks.checkpoint import load_checkpoint
from jailbreak_experiments import PolicyError, arena, evaluate
from jailbreak_experiments.evaluation.result import Evaluation

DATA = Path(__file__).parents[1] / "data"
WEIGHTS = Path(jailbreak_agents.__file__).parent / "weights"
V1, SHORT = "jailbreak-score-v1", "jailbreak-score-v2-short"
QUICK = {"deals": 4, "players": 2, "seed": 0}
QUICKLY = ["--deals", 4, "--players", 2, "--seed", 0]


@pytest.fixture(autouse=True)
def repeatable_fresh_seeds(monkeypatch):
    monkeypatch.setattr(secrets, "randbits", random.Random(0).getrandbits)


def save_run(folder, seed, noises, **notes):
    """A run in which noise on the champion's weights fades. `noises` has it by steps."""
    champion, dice = load_checkpoint(WEIGHTS / "champion-v0"), np.random.default_rng(seed)
    for steps, noise in noises.items():
        weights = {
            name: (w + noise * w.std() * dice.normal(size=w.shape)).astype(np.float32)
            for name, w in sorted(champion.weights.items())  # a file has no fixed order
        }
        training = {"seed": seed, "steps": steps, "cpu_seconds": steps / 100}
        training |= {"options": [{"num_players": 2}], "settings": {"steps": 2000}} | notes
        checkpoint = dataclasses.replace(champion, weights=weights, training=training)
        checkpoint.save(folder / "checkpoints" / f"{steps:012d}")
    return folder


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for seed in range(3):
        save_run(folder / f"good-{seed}", seed, {1000: 3, 2000 + seed: 0.02})
        save_run(folder / f"poor-{seed}", seed, {1000: 3, 2000 + seed: 4})
    (folder / "good-0.log").write_text("not a run")
    return folder


def panel(name):
    members = sorted((WEIGHTS / "panel-v2" / name).iterdir())
    assert len(members) >= 3
    return jailbreak_agents.Mixture([f"{member}@sampled" for member in members])


def test_the_score_is_the_mean_of_arena_duels(tmp_path):
    (row,) = evaluate("heuristic", deals=5, players=[3, 2], seed=7).results
    by_deal = []
    for name in ("weak", "strong"):
        for players in (2, 3):
            games = tmp_path / f"{name}-{players}.csv"
            arena("heuristic", against=panel(name), players=players, deals=5, seed=7).save_csv(
                games
            )
            shares = [float(game[f"win_share_{game['rotation']}"]) for game in csv_rows(games)]
            by_deal.append(np.reshape(shares, (5, players)).mean(axis=1))
    assert [part["win_share"] for part in row["parts"]] == pytest.approx(np.mean(by_deal, axis=1))
    assert row["score"] == pytest.approx(np.mean(by_deal))
    interval = stats.ttest_1samp(np.mean(by_deal, axis=0), 0).confidence_interval()
    assert row["score_ci"] == pytest.approx(list(interval))


@pytest.mark.parametrize("name", ["v1", "v2", "v2-short"])
def test_a_stored_evaluation_opens_and_its_protocol_gives_what_it_gave(name, tmp_path):
    path = DATA / f"evaluation-{name}.json"
    stored, loaded = json.loads(path.read_text()), Evaluation.load(path)
    names, settings = [row["name"] for row in loaded.results], {"deals": stored["deals"]}
    again = evaluate(*names, protocol=f"jailbreak-score-{name}", seed=loaded.seed, **settings)
    for then, shown, now in zip(stored["results"], loaded.results, again.results, strict=True):
        assert shown.items() >= then.items()
        assert [now["score"], *now["score_ci"]] == pytest.approx([then["score"], *then["score_ci"]])
        assert now["official"] == shown["official"] == (name == "v2-short")
    assert [row["verdict"] for row in again.comparisons] == [
        row["verdict"] for row in stored["comparisons"]
    ]
    assert ("superseded" in str(loaded)) == ("superseded" in str(again)) == (name == "v1")
    again.save_json(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()).keys() >= stored.keys()
    assert str(Evaluation.load(tmp_path / "again.json")) == str(again)
    loaded.save_csv(tmp_path / "scores.csv")


def test_a_damaged_evaluation_is_refused(tmp_path):
    stored = json.loads((DATA / "evaluation-v2.json").read_text())
    for change, message in [({"results": []}, "damaged"), ({"version": 3}, "version 3")]:
        (tmp_path / "score.json").write_text(json.dumps(stored | change))
        with pytest.raises(ValueError, match=message):
            Evaluation.load(tmp_path / "score.json")


def test_only_a_fresh_seed_or_a_labelled_repeat_is_official(tmp_path):
    first, second = (evaluate("heuristic", protocol=SHORT) for _ in range(2))
    assert first.seed != second.seed
    assert (first.results[0]["official"], first.warnings) == (True, [])
    assert all(words in str(first) for words in (str(first.seed), SHORT, "Quote"))

    again = evaluate("heuristic", protocol=SHORT, seed=first.seed)
    assert again.results == first.results != second.results
    assert "a repeat of seed" in str(again)
    for policy, settings, reason in [
        ("greedy", {"seed": first.seed}, "not drawn for just these policies"),
        ("heuristic", {"seed": 0}, "not drawn for just these policies"),
        ("greedy", {"deals": 2}, "only the first 2 of the 12 deals"),
        ("greedy", {"players": 2}, "only some table sizes: 2"),
        (WEIGHTS / "panel-v2/weak/ppo-201", {}, "comes from a panel"),
        (shutil.copytree(WEIGHTS / "panel-v2/weak/ppo-201", tmp_path / "a"), {}, "from a panel"),
    ]:
        result = evaluate(policy, protocol=SHORT, **settings)
        assert result.results[0]["official"] is False
        assert reason in result.warnings[0]
        assert "Quote" not in str(result)


def test_a_resumed_evaluation_keeps_its_seed_and_protocol(tmp_path):
    first = evaluate("heuristic", protocol=SHORT, resume=tmp_path)
    max(tmp_path.glob("*.npz")).unlink()
    again = evaluate("heuristic", resume=tmp_path)
    assert (again.seed, again.results, again.warnings) == (first.seed, first.results, [])
    with pytest.raises(ValueError, match="differs in its seed"):
        evaluate("heuristic", resume=tmp_path, seed=1)


def test_a_seed_is_official_again_only_for_the_same_digest(tmp_path):
    class Mine:
        def act(self, view):
            return view.legal_actions()[0]

    def is_official(policy, **settings):
        return evaluate(policy, protocol=SHORT, **settings).results[0]["official"]

    first = evaluate(Mine(), protocol=SHORT)
    assert first.results[0]["official"]
    for _ in range(2):  # resuming does not make a given seed a fresh one
        assert not is_official(Mine(), seed=first.seed, resume=tmp_path)
        Mine.digest = "unchanged"
    Mine.digest = "mine-v1"
    seed = evaluate(Mine(), protocol=SHORT, deals=1, players=2).seed
    assert is_official(Mine(), seed=seed)
    Mine.digest = "mine-v2"
    assert "not drawn for" in evaluate(Mine(), protocol=SHORT, seed=seed, deals=1).warnings[0]


def test_a_resume_needs_a_digest_or_a_vouch_and_then_stays_official(tmp_path):
    name = "arena_tools:first_legal"
    first = evaluate(name, protocol=SHORT, resume=tmp_path)
    max(tmp_path.glob("*.npz")).unlink()
    with pytest.raises(ValueError, match="@digest=unchanged"):
        evaluate(name, resume=tmp_path)
    (row,) = evaluate(f"{name}@digest=unchanged", resume=tmp_path).results
    assert (row["official"], row["digest"]) == (True, None)
    assert row["score"] == first.results[0]["score"]
    for _ in range(2):  # a policy that joins later could have known the deals
        joined = evaluate(f"{name}@digest=unchanged", "greedy", resume=tmp_path)
        assert [row["official"] for row in joined.results] == [False, False]


def test_the_command_that_repeats_a_score_keeps_a_declared_digest(tmp_path):
    evaluate("arena_tools:first_legal@digest=v1", **QUICK).save_json(tmp_path / "score.json")
    command = json.loads((tmp_path / "score.json").read_text())["command"]
    assert command.startswith("jailbreak evaluate arena_tools:first_legal@digest=v1 ")


def test_a_table_size_is_taken_and_any_other_rule_is_refused():
    by_rule = evaluate("greedy", deals=4, num_players=2, seed=0)
    assert by_rule.results == evaluate("greedy", **QUICK).results
    for rule in ({"rounds": 1}, {"game": "hunt"}, {"reward": "win"}):
        with pytest.raises(ValueError, match=r"default rules.* Use arena"):
            evaluate("greedy", **rule)


def test_unseeded_networks_are_a_group_only_if_equally_long(tmp_path):
    def unseeded(name, steps, **notes):
        run = save_run(tmp_path / name, ord(name), {steps: 1}, finished=True, **notes)
        (description,) = run.glob("checkpoints/*/checkpoint.json")
        description.write_text(json.dumps(json.loads(description.read_text()) | {"seed": None}))
        return run

    one = unseeded("a", 100, updates=1)
    for snapshot in (unseeded("b", 200), unseeded("c", 100, updates=2)):
        with pytest.raises(ValueError, match="may be snapshots of one run"):
            evaluate(groups={"ppo": [one, snapshot]})
    group = [one, unseeded("d", 100, updates=1)]
    assert len(evaluate(groups={"ppo": group}, curves_by=None, **QUICK).results[0]["runs"]) == 2


def test_a_lookup_table_gains_nothing_on_fresh_deals():
    teacher, greedy = map(jailbreak_agents.load, ("champion-v1", "greedy"))
    table, small = {}, {"deals": 6, "players": 2}

    class Copyist:
        def act(self, view):
            return table.setdefault(view.key, teacher.act(view))

    class Lookup:
        def act(self, view):
            return table[view.key] if view.key in table else greedy.act(view)

    taught = evaluate(Copyist(), **small)
    known = evaluate(Lookup(), seed=taught.seed, **small)
    assert known.results[0]["score"] == taught.results[0]["score"] > 0.5
    assert "could have known its deals" in known.warnings[0]
    assert evaluate(Lookup(), **small).results[0]["score"] < 0.1


def test_everyone_meets_the_same_opponents_on_the_same_deals():
    together = evaluate("greedy", "heuristic", "heuristic-v0", deals=6, players=3, seed=1).results
    (alone,) = evaluate("heuristic", deals=6, players=3, seed=1).results
    assert together[1]["parts"] == together[2]["parts"] == alone["parts"]


@pytest.mark.parametrize("dawdles", [False, True])
def test_the_short_protocol_asks_little_and_much_at_a_time(dawdles):
    heuristic, asked, openings = jailbreak_agents.load("heuristic"), [], []

    class Slow:
        def act_batch(self, views):
            masks = views.action_mask
            asked.append(masks.sum(axis=1))
            openings.extend(view.key for view in views if len(asked) == 1)
            last_legal = masks.shape[1] - 1 - masks[:, ::-1].argmax(axis=1)
            return last_legal if dawdles else heuristic.act_batch(views)

    (row,) = evaluate(Slow(), protocol=SHORT).results
    assert row["official"]
    assert len(set(openings)) == 12
    choices = np.concatenate(asked)
    assert (4500 if dawdles else 2500) < len(choices) <= 5000
    assert choices.min() > 1
    assert len(choices) / len(asked) > 8


def test_a_language_models_invalid_replies_are_shown(tmp_path):
    model = jailbreak_agents.LanguageModel(lambda conversations: ["Hello."] * len(conversations))
    result = evaluate(model, protocol=SHORT, players=2, deals=1, on_fault="forfeit")
    assert "100.0% of the replies" in str(result)
    result.save_csv(tmp_path / "scores.csv")
    assert csv_rows(tmp_path / "scores.csv")[0]["invalid_replies"] == "1.0"


def test_no_wins_is_not_certainty():
    (row,) = evaluate("random", **QUICK).results
    assert row["score"] == row["score_ci"][0] == 0 < row["score_ci"][1]


def test_all_verdicts_hold_together():
    def reach(*policies):
        low, high = evaluate(*policies, **QUICK | {"deals": 20}).comparisons[0]["score_gain_ci"]
        return (high - low) / 2

    widened = reach("heuristic", "greedy", "random") / reach("heuristic", "greedy")
    assert widened == pytest.approx(stats.t.isf(0.025 / 3, 19) / stats.t.isf(0.025, 19))


def test_the_report_opens_with_the_answer_and_says_how_to_repeat_it(tmp_path, capsys):
    files = {kind: tmp_path / f"score.{kind}" for kind in ("json", "html", "csv", "latex")}
    outputs = [word for kind, path in files.items() for word in (f"--{kind}", path)]
    assert jailbreak("evaluate", "greedy", "champion", "--protocol", SHORT, *outputs) == 0
    printed, stored = capsys.readouterr().out, json.loads(files["json"].read_text())
    assert printed.startswith("On this score, champion leads, and that is certain.\n")
    assert len(printed.splitlines()) <= 12
    seed, champion = stored["seed"], stored["results"][1]
    page = files["html"].read_text(encoding="utf-8")
    for fact in (seed, stored["release"], stored["command"], champion["digest"][:16]):
        assert str(fact) in page
    best = csv_rows(files["csv"])[0]
    assert (best["name"], best["official"], int(best["seed"])) == ("champion", "True", seed)
    assert [float(best[key]) for key in ("score_low", "score_high")] == champion["score_ci"]
    assert f"champion & 1 & {100 * champion['score']:.1f}\\% [" in files["latex"].read_text()

    assert jailbreak(*shlex.split(stored["command"])[1:], *outputs) == 0
    assert json.loads(files["json"].read_text())["results"] == stored["results"]


def test_names_stay_text_in_a_spreadsheet_and_in_latex(tmp_path):
    result = evaluate(groups={"=1+1": "greedy", r"[a]_b & \input{c} 5%": "heuristic"}, **QUICK)
    result.save_csv(tmp_path / "scores.csv")
    assert csv_rows(tmp_path / "scores.csv")[1]["name"] == "'=1+1"
    result.save_latex(tmp_path / "scores.tex")
    escaped = r"\relax [a]\_b \& \textbackslash{}input\{c\} 5\% & 1 & "
    assert escaped in (tmp_path / "scores.tex").read_text()


def test_a_function_shows_no_digest():
    assert evaluate(first_legal, **QUICK).results[0]["digest"] is None


def test_groups_and_their_curves(runs, tmp_path, capsys):
    groups = [word for name in ("good", "poor") for word in ("--group", f"{name}={runs}/{name}-*")]
    outputs = ["--json", tmp_path / "groups.json", "--resume", tmp_path / "chunks"]
    assert jailbreak("evaluate", *groups, *QUICKLY, *outputs) == 0
    saved, printed = json.loads((tmp_path / "groups.json").read_text()), capsys.readouterr().out
    good, poor = saved["results"]
    assert [run["steps"] for run in good["runs"]] == [2000, 2001, 2002]
    assert "2,002" in printed
    assert good["score"] == pytest.approx(np.mean([run["score"] for run in good["runs"]]))
    assert good["runs"][1]["score"] == evaluate(runs / "good-1", **QUICK).results[0]["score"]
    (comparison,) = saved["comparisons"]
    assert comparison["score_gain"] == pytest.approx(good["score"] - poor["score"])

    start, end = (point for point in saved["curves"] if point["name"] == "good")
    assert (start["steps"], end["steps"]) == (1000, 2000)
    assert start["score"] < end["score"] == pytest.approx(good["score"], abs=0.002)
    assert "groups.curves.svg" in printed
    assert len(ElementTree.parse(tmp_path / "groups.curves.svg").findall("{*}g/{*}polyline")) == 2


@pytest.mark.slow
def test_curves_go_by_cpu_time_or_are_left_out_and_are_saved_as_named(runs, tmp_path, monkeypatch):
    groups = {r"_$\oops$": f"{runs}/good-*@sampled"}
    assert evaluate(groups=groups, curves_by=None, **QUICK).curves == []
    result = evaluate(groups=groups, curves_by="cpu_seconds", **QUICK)
    assert [point["cpu_seconds"] for point in result.curves] == [10, 20]
    assert result.curves[-1]["score"] == pytest.approx(result.results[0]["score"], abs=0.002)
    for name, start in {"a.pdf": b"%PDF", "a.PNG": b"\x89PNG", "a.svg": b"<svg"}.items():
        result.save_curves(tmp_path / name)
        result.save_curves(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    assert len(list(tmp_path.iterdir())) == 3
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result.save_html(tmp_path / "a.html")
    assert "CPU seconds of training" in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_a_group_is_drawn_or_named(runs, tmp_path):
    apart = [save_run(tmp_path / "a", 7, {2000: 1}), save_run(tmp_path / "b", 8, {3000: 1})]
    by_iteration = save_run(tmp_path / "c", 9, {5: 1}, steps=4096)
    groups = {"drawn": by_iteration, "functions": ["greedy", first_legal], "apart": apart}
    result = evaluate(groups=groups, **QUICK)
    assert [(point["name"], point["steps"]) for point in result.curves] == [("drawn", 4096)]
    for name in ("functions", "apart"):
        assert f"{name} has no learning curve" in str(result)


def test_an_unreadable_old_checkpoint_costs_only_its_point(runs, tmp_path):
    damaged = shutil.copytree(runs / "good-1", tmp_path / "damaged")
    (damaged / "checkpoints/000000001000/weights.safetensors").unlink()
    whole, cut = (
        evaluate(groups={"good": [runs / "good-0", run]}, **QUICK)
        for run in (runs / "good-1", damaged)
    )
    assert cut.results[0]["score"] == whole.results[0]["score"]
    assert any("leaves out a point" in warning for warning in cut.warnings)


def test_a_group_holds_only_finished_distinct_and_independent_runs(runs, tmp_path):
    good, early = runs / "good-0", runs / "good-0/checkpoints/000000001000"
    died = save_run(tmp_path / "died", 5, {1000: 1})
    twin = save_run(tmp_path / "twin", 0, {2000: 1})
    child = save_run(tmp_path / "child", 6, {2000: 1}, settings={"warm_start": str(good)})
    copy = shutil.copytree(good, tmp_path / "copy")
    for groups, message in [
        ({"a": [good, died]}, "died is unfinished, at 1,000 of 2,000 steps"),
        ({"a": [good, copy]}, "are the same policy"),
        ({"a": [first_legal, first_legal]}, "are the same policy"),
        ({"a": [good, early]}, "are checkpoints of one run"),
        ({"a": [good, twin]}, "both trained with seed 0"),
        ({"a": [child, good]}, "the second began as the first"),
        ({"all": f"{runs}/*-0", "good": f"{runs}/good-*"}, "groups all and good both have"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate(groups=groups)
    on_purpose = {"early": [early, died / "checkpoints/000000001000"], "late": [good, "greedy"]}
    rows = evaluate(groups=on_purpose, **QUICK).results
    assert [[run["steps"] for run in row["runs"]] for row in rows] == [[1000, 1000], [2000, None]]


def test_a_single_run_gets_a_warning_and_no_verdict(runs):
    result = evaluate(groups={"one": runs / "good-0", "weak": ["random", first_legal]}, **QUICK)
    (comparison,) = result.comparisons
    assert (comparison["verdict"], comparison["score_gain_ci"]) == ("undecided", None)
    assert "Warning: one has a single run" in str(result)
    assert "not about its method" in str(evaluate(runs / "good-0", runs / "poor-0", **QUICK))


def test_rules_that_a_run_never_learned_are_marked(runs, tmp_path):
    assert "only with 2 players" in str(evaluate(runs / "good-0", deals=1, players=[2, 3]))
    run = save_run(tmp_path, 0, {2000: 1}, options=[{"num_players": 2, "hand_size": 6}])
    assert "with hand_size=6, never with hand_size=12" in str(evaluate(run, **QUICK))


def test_a_policy_that_fails_at_some_table_sizes():
    class Duellist:
        def act(self, view):
            return view.legal_actions()[: 1 // (view.num_players - 1)][0]

    with pytest.raises(PolicyError, match=r"had 3 players\. .* name them with --players"):
        evaluate(Duellist(), deals=1)
    result = evaluate(Duellist(), deals=1, on_fault="forfeit")
    assert result.results[0]["forfeits"] == 2 * (3 + 4 + 5)
    assert "forfeited 24 games" in str(result)
    assert "IndexError" in str(result)


def test_the_time_limit_spares_the_opponents():
    result = evaluate("greedy", time_limit=1e-9, **QUICK)  # a compiled policy is never timed
    assert result.results == evaluate("greedy", **QUICK).results


def test_no_output_displaces_a_file_of_a_run_or_of_the_resume_folder(runs, tmp_path, capsys):
    words = ["evaluate", "--group", f"a={runs}/good-*@sampled", "--resume", tmp_path]
    for path in (runs / "good-1/checkpoints/000000001000/checkpoint.json", tmp_path / "run.json"):
        assert jailbreak(*words, "--json", path) == 1
        assert "is also an input" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "takes 1 to 64 policies"),
        (["greedy", "--deals", 1201], "from 1 to 1200"),
        (["greedy", "--protocol", SHORT, "--deals", 13], "from 1 to 12"),
        (["greedy", "--protocol", "v3"], "protocol must be"),
        (["greedy", "--seed", -1], "seed"),
        (["greedy", "--players", 6], "from 2 to 5"),
        (["greedy", "--time-limit", "nan"], "time_limit must be"),
        (["greedy", "--on-fault", "ignore"], "on_fault must be"),
        (["greedy", "--curves", "c.svg"], "needs --group"),
        (["--group", "a=greedy", "--curves", "c.jpg"], ".svg, .pdf or .png"),
        (["--group", "a=greedy", "--curves-by", "hours"], "curves_by must be"),
        (["--group", "runs/*"], "takes NAME=RUNS"),
        (["--group", "a=nowhere/*"], "no run matches nowhere/*"),
        (["--group", "a=greedy", "--group", "a=greedy"], "each of its runs once"),
        (["odds"], "does not play"),
    ],
)
def test_bad_arguments(words, message, capsys):
    assert jailbreak("evaluate", *words) == 1
    assert message in capsys.readouterr().err
