"""JSON, CSV, HTML and the terminal."""

import copy
import json
import re
import resource
import sys
import types
from pathlib import Path
from unittest import mock

import pytest

from arena_tools import csv_rows, figures, first_legal, jailbreak
from jailbreak_experiments import ArenaResult, arena

SAVED = Path(__file__).parents[1] / "data" / "arena-v1.json"
NAMES = [
    "<img src=x onerror=alert(1)></table>&amp;",
    '=HYPERLINK("x"),"y"',
    "[bold red]:smile:[/]\x1b[2J\r\n{{ 7 * 7 }}",
    " @sum",
]


@pytest.fixture(scope="module")
def oddly_named():
    return arena("greedy", "random", "heuristic", "random", deals=8, names=NAMES)


def test_a_saved_result_opens_again(oddly_named, tmp_path):
    oddly_named.save_json(tmp_path / "result.json")
    loaded = ArenaResult.load(tmp_path / "result.json")
    assert [row["policy"] for row in loaded.results] == NAMES
    for section in ("results", "comparisons", "cross_play", "ratings", "timing"):
        assert getattr(loaded, section) == getattr(oddly_named, section) != []
    assert str(loaded) == str(oddly_named)
    with pytest.raises(ValueError, match="holds no single games"):
        loaded.save_csv(tmp_path / "games.csv")


def test_version_1_still_opens_and_reproduces(tmp_path, capsys):
    assert jailbreak("arena", "--load", SAVED, "--html", tmp_path / "report.html") == 0
    assert capsys.readouterr().out.startswith("With 2 players, heuristic leads, and that is")
    assert "Cross-play" in (tmp_path / "report.html").read_text(encoding="utf-8")
    saved = figures(SAVED)
    assert jailbreak(*saved["command"].split()[1:], "--json", tmp_path / "again.json") == 0
    for then, now in zip(
        saved["results"], figures(tmp_path / "again.json")["results"], strict=True
    ):
        for key in ("win_share", "win_share_ci", "mean_points", "margin_ci"):
            assert now[key] == pytest.approx(then[key])


def places(value, path=()):
    yield path
    if isinstance(value, dict):
        for key, part in value.items():
            yield from places(part, (*path, key))
    elif isinstance(value, list) and value:
        yield from places(value[0], (*path, 0))


@pytest.mark.slow
def test_a_damaged_result_is_refused_or_shown_whole(tmp_path):
    whole, refused, path = json.loads(SAVED.read_text()), 0, tmp_path / "result.json"
    for *steps, last in list(places(whole))[1:]:
        for value in (None, "x", -1, 99, float("nan"), [], "delete"):
            parent = document = copy.deepcopy(whole)
            for step in steps:
                parent = parent[step]
            parent[last] = value
            if value == "delete":
                del parent[last]
            path.write_text(json.dumps(document))
            try:
                result = ArenaResult.load(path)
            except ValueError as error:
                refused += "result.json" in str(error)
            else:
                assert "Win share" in str(result)
    assert refused > 300


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "not an arena's result"),
        ('{"format": "jailbreak-arena", "version": 3}', "format version 3"),
        ('{"format": "jailbreak-arena", "vers', "not valid JSON"),
    ],
)
def test_other_files_are_refused(text, message, tmp_path):
    (tmp_path / "result.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        ArenaResult.load(tmp_path / "result.json")


def test_names_stay_text_in_the_terminal_and_a_notebook(oddly_named):
    text = str(oddly_named)
    assert r"[bold red]:smile:[/]\x1b[2J\r\n{{ 7 * 7 }}" in text
    assert NAMES[0] in text
    html = oddly_named._repr_html_()
    assert "</table>" in html
    assert "<img" not in html


def test_names_stay_text_in_a_spreadsheet(oddly_named, tmp_path):
    oddly_named.save_csv(tmp_path / "games.csv")
    rows = csv_rows(tmp_path / "games.csv")
    assert len(rows) == 6 * 8 * 2
    assert {row["policy_0"] for row in rows} >= {NAMES[0], f"'{NAMES[1]}", "' @sum"}


def test_outputs_are_checked_before_any_game(tmp_path, capsys):
    (tmp_path / "file").touch()
    for words, message in [
        (["--json", tmp_path], "it is a folder"),
        (["--csv", tmp_path / "file" / "games.csv"], "cannot write"),
        (["--json", tmp_path / "a", "--html", tmp_path / "a"], "the same file"),
        (["--load", SAVED], "--load plays no games"),
        (["--players", "two"], "--players takes a number"),
        (["-o", "deals=3"], "unknown option 'deals'"),
    ]:
        assert jailbreak("arena", "search", "search", "--deals", 10**6, *words) == 1
        assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_load_refuses_settings_that_it_would_ignore(capsys):
    assert jailbreak("arena", "--load", SAVED, "--deals", 5) == 1
    assert "--load plays no games" in capsys.readouterr().err


@pytest.mark.parametrize("design", [{}, {"against": "heuristic-v0"}], ids=["pairings", "field"])
def test_the_answer_comes_first_and_the_terminal_has_little_else(design, tmp_path):
    names = ["random", "champion", "heuristic", "greedy"]
    result = arena(*names, players=[2, 4], deals=12, rounds=1, **design)
    answer, table = str(result).split("\n\n")
    for sentence, leader in zip(answer.splitlines(), result.leaders, strict=True):
        assert sentence.startswith(f"With {leader['players']} players, ")
        assert leader["policy"] in sentence
        assert sentence.endswith("and that is certain.") == leader["certain"]
        assert all(names[rival] in sentence for rival in leader["rivals"])
    lines = [line.split() for line in table.splitlines()[2:6]]
    assert [words[0] for words in lines[2:]] == ["greedy", "random"]
    shares = {(row["policy"], row["players"]): row["win_share"] for row in result.results[::-1]}
    for name, *cells in lines:
        assert [cells[0], cells[3]] == [f"{shares[name, players]:.1%}" for players in (2, 4)]

    result.save_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.index(answer.splitlines()[1]) < page.index("<table")
    assert all(f"<dt>{term}</dt>" in page for term in ("a decision", "escape rate", "certain"))


def test_a_gap_is_given_from_the_side_of_the_stronger(tmp_path):
    result = arena("greedy", "heuristic", deals=20)
    (row,) = result.comparisons
    result.save_html(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text(encoding="utf-8").partition("Paired comparison")[2]
    low, high = (-100 * end for end in reversed(row["win_share_gain_ci"]))
    gap = f"{-row['win_share_gain']:+.1%} [{low:+.1f}, {high:+.1f}]"
    assert f"heuristic over greedy {gap} yes" in " ".join(re.sub("<.*?>", "", text).split())


def test_an_uncertain_lead_is_too_close_to_call():
    equals = arena("heuristic", "heuristic", deals=2)
    assert "too close to call between heuristic #1 and heuristic #2" in str(equals)
    unequal = arena("greedy", "heuristic", deals=1)
    assert "too close to call between heuristic and greedy" in str(unequal)


def test_the_answer_and_the_table_rank_by_the_same_figure(tmp_path):
    """Here heuristic is ahead in every pair, and yet has the lowest win share."""
    stored = json.loads(SAVED.read_text())
    shares = {"heuristic": 0.1, "greedy": 0.6, "random": 0.3}
    for row in stored["results"]:
        row["win_share"] = shares[row["policy"]]
    (tmp_path / "result.json").write_text(json.dumps(stored))
    result = ArenaResult.load(tmp_path / "result.json")
    answer, table = str(result).split("\n\n")
    assert "greedy wins the most, but loses to heuristic head to head" in answer
    assert [line.split()[0] for line in table.splitlines()[2:5]] == [
        "greedy",
        "random",
        "heuristic",
    ]
    assert (result.leaders[0]["policy"], result.leaders[0]["certain"]) == ("greedy", False)


def test_a_stored_duel_of_one_direction_names_no_winner(tmp_path):
    arena("heuristic", "greedy", players=3, deals=20, rounds=1).save_json(tmp_path / "duel.json")
    stored = json.loads((tmp_path / "duel.json").read_text()) | {"version": 1, "cross_play": []}
    (tmp_path / "duel.json").write_text(json.dumps(stored))
    result = ArenaResult.load(tmp_path / "duel.json")
    assert str(result).startswith("With 3 players, heuristic wins ")
    assert (result.leaders, result.comparisons) == ([], stored["comparisons"])


def test_games_that_were_stored_are_never_lost(tmp_path, capsys):
    path, words = tmp_path / "games.jsonl", ["arena", "heuristic", "random", "--deals", 2]
    assert jailbreak(*words, "--record", path) == jailbreak(*words, "--record", path) == 0
    assert (capsys.readouterr().err, list(tmp_path.iterdir())) == ("", [path])
    before = path.read_bytes()
    assert jailbreak(*words, "--seed", 1, "--record", path) == 0
    assert "was moved to" in capsys.readouterr().err
    assert (tmp_path / "games.jsonl.old1").read_bytes() == before != path.read_bytes()


def test_duplicate_games_are_counted(tmp_path):
    with pytest.warns(UserWarning, match="16 of the 24 games .* are duplicates"):
        arena(first_legal, first_legal, players=3, deals=4, record=tmp_path / "games.jsonl")


@pytest.mark.parametrize("failing", ["games.jsonl", "result.json"])
def test_one_failed_output_does_not_lose_the_others(failing, tmp_path, capsys):
    def saboteur(observation, mask):
        (tmp_path / failing).mkdir(exist_ok=True)
        return first_legal(observation, mask)

    files = {"record": "games.jsonl", "json": "result.json", "csv": "games.csv", "html": "a.html"}
    words = [word for flag, name in files.items() for word in (f"--{flag}", tmp_path / name)]
    with mock.patch.dict(sys.modules, bots=types.SimpleNamespace(act=saboteur)):
        assert jailbreak("arena", "bots:act", "random", "--deals", 2, *words) == 1
    printed = capsys.readouterr()
    assert "Win share" in printed.out
    assert f"{failing} was not saved" in printed.err
    saved = {path.name for path in tmp_path.iterdir() if path.is_file()}
    assert saved - {f"{failing}.new1"} == {*files.values()} - {failing}


def test_a_disk_that_fills_with_records_keeps_the_figures(tmp_path):
    expected = arena("heuristic", "random", deals=40).results
    arena("heuristic", "random", deals=1, record=tmp_path / "games.jsonl")
    before, limits = (
        (tmp_path / "games.jsonl").read_bytes(),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"games\.jsonl was not saved") as caught:
            arena("heuristic", "random", deals=40, record=tmp_path / "games.jsonl")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.result.results == expected
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_forced_colour_puts_no_bar_into_a_pipe(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert jailbreak("arena", "greedy", "random", "--deals", 2) == 0
    printed = capsys.readouterr()
    assert (printed.err, "\x1b" in printed.out) == ("", False)
