"""`LanguageModel`, and `llm:` against a server that refuses, limits, stalls or says nothing."""

import json
import pickle
import threading

import openai
import pytest

from chat_server import ChatServer, completion, last_legal
from jailbreak_agents import LanguageModel, load
from jailbreak_env import Game, IllegalActionError, action_id, hunt
from jailbreak_experiments import arena
from jailbreak_experiments.cli import main

KEY = "sk-a-secret-of-the-tests"
SHORT = {"players": 2, "rounds": 1, "hand_size": 4, "seed": 0, "progress": False}
TABLE = {"hands": ["345L", "118"], "cell": "22467", "deck": "831"}


def views(count=1):
    return [Game(2, seed=seed).view(0) for seed in range(count)]


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_many_games_are_asked_at_once_and_only_the_wrong_ones_again(tmp_path):
    asked = []

    def ask(conversations):
        asked.append(conversations)
        if len(asked) > 1:
            return list(map(last_legal, conversations))
        return [last_legal(conversations[0]), "\\boxed{pass}", None]

    model, many = LanguageModel(ask, transcripts=tmp_path / "talk.jsonl"), views(3)
    assert model.act_batch(many) == [view.legal_actions()[-1] for view in many]
    assert list(map(len, asked)) == [3, 2]
    assert [message["role"] for message in asked[1][0]] == ["user", "assistant", "user"]
    assert "not allowed on an empty tunnel" in asked[1][0][-1]["content"]
    assert "cut off" in asked[1][1][-1]["content"]
    assert model.counts == {"replies": 5, "invalid_replies": 2}
    stored = lines_of(tmp_path / "talk.jsonl")[1]
    assert stored["prompt"] == asked[0][1][0]["content"]
    assert [reply["problem"] is None for reply in stored["replies"]] == [False, True]
    assert action_id(stored["move"]) == many[1].legal_actions()[-1]


def test_a_forced_move_is_not_asked_and_a_placed_leader_is_kept():
    model = LanguageModel(lambda conversations: ["play 3 L4 5"] * len(conversations))
    assert model.act(Game.from_position(TABLE | {"hands": ["7", "1"]}).view(0)) == 6
    assert not model.counts
    assert model.act(Game.from_position(TABLE).view(0)) == "play 3 L4 5"


def test_no_move_is_played_in_the_models_name():
    model = LanguageModel(lambda conversations: ["I fold"] * len(conversations), retries=1)
    with pytest.raises(IllegalActionError, match="asked 2 time"):
        model.act(views()[0])
    with pytest.raises(ValueError, match="gave no legal move"):
        arena(model, "greedy", deals=2, **SHORT)
    row = arena(model, "greedy", deals=2, on_fault="forfeit", **SHORT).results[0]
    assert (row["forfeits"], row["counts"]) == (4, {"replies": 8, "invalid_replies": 8})


def test_a_fault_costs_only_its_own_game():
    def ask(conversations):
        return ["" if "seat 0. " in c[0]["content"] else last_legal(c) for c in conversations]

    result = arena(LanguageModel(ask), "greedy", deals=3, on_fault="forfeit", **SHORT)
    assert (result.results[0]["forfeits"], result.results[0]["counts"]["invalid_replies"]) == (3, 9)


@pytest.mark.parametrize(
    ("ask", "why"),
    [(lambda _: 1 / 0, "ZeroDivisionError"), (lambda _: "pass", "must return a list")],
)
def test_a_broken_ask_is_never_a_forfeit(ask, why):
    with pytest.raises(ConnectionError, match=why):
        arena(LanguageModel(ask), "greedy", deals=2, on_fault="forfeit", **SHORT)


def test_transcripts_are_added_only_to_transcripts(tmp_path):
    def model():
        return LanguageModel(lambda each: list(map(last_legal, each)), transcripts=path)

    path = tmp_path / "talk.jsonl"
    model().act(views()[0])
    path.write_text(path.read_text()[:-40])
    model().act(views()[0])
    assert json.loads(path.read_text().splitlines()[1])["move"]
    path.write_text("my notes")
    with pytest.raises(ValueError, match="is not a file of transcripts"):
        model()


def test_hunt_has_no_prompt():
    with pytest.raises(ValueError, match="no prompt for Hunt"):
        LanguageModel(list).act(hunt.Game(seed=0).view(0))


@pytest.fixture
def server(monkeypatch, tmp_path):
    server = ChatServer()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    server.close()


def test_requests_carry_the_settings_and_only_so_many_run_at_once(server):
    together, running, most = threading.Barrier(3, timeout=60), set(), []

    def answer(number, _request):
        running.add(number)
        together.wait()
        most.append(len(running))
        running.remove(number)

    server.answer, many = answer, views(9)
    model = load("llm:org/tiny:1b,temperature=0,max_tokens=64,concurrency=3")
    assert model.act_batch(many) == [view.legal_actions()[-1] for view in many]
    assert max(most) == 3
    sent = {"model": "org/tiny:1b", "temperature": 0, "max_tokens": 64, "key": f"Bearer {KEY}"}
    assert {k: v for k, v in server.requests[0].items() if k != "messages"} == sent
    assert KEY.encode() not in pickle.dumps(model)


@pytest.mark.parametrize(
    ("first", "invalid"),
    [
        ((429, {"error": {"message": "slow down"}}), 0),
        ((503, {}), 0),
        (completion(""), 1),
        (completion(None, reasoning_content="\\boxed{play 2}"), 1),
        (completion("\\boxed{play 2} Or perhaps", "length"), 1),
        (completion("\\boxed{play 2} Or perhaps", "content_filter"), 1),
    ],
)
def test_only_what_the_model_wrote_can_be_invalid(server, first, invalid):
    server.answer = lambda number, _: first if number == 1 else None
    model, view = load("llm:tiny"), Game.from_position(TABLE).view(0)
    assert model.act(view) == view.legal_actions()[-1]
    assert model.counts == {"replies": 1 + invalid, "invalid_replies": invalid}


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        ((401, {"error": {"message": f"Wrong key {KEY[:12]}***"}}), "401; check OPENAI_API_KEY"),
        ((404, {"error": {"message": f"No such model for {KEY}"}}), "No such model for .key."),
        ((429, {}), "429"),
        ((200, {"choices": []}), "not a chat completion"),
        ((200, "a page"), "not a chat completion"),
        ((200, {"error": {"message": "The provider is down"}}), "The provider is down"),
        (completion("", "abort"), "finish_reason 'abort'"),
        (completion("\\boxed{pass}", "error"), "finish_reason 'error'"),
        ("stall", "timed out"),
        ("refuse", "Connection error"),
    ],
)
def test_a_server_that_fails_stops_the_run_and_shows_no_key(server, answer, why):
    server.answer = server.stall if answer == "stall" else lambda *_: answer
    if answer == "refuse":
        server.close()
    model = "llm:tiny,max_retries=0" + ",timeout=0.1" * (answer == "stall")
    with pytest.raises(ConnectionError, match=why) as failure:
        arena(model, "greedy", deals=2, on_fault="forfeit", **SHORT)
    assert KEY[:12] not in str(failure.getrepr(style="native"))


def test_a_refusal_is_no_move_and_its_words_are_kept(server, tmp_path):
    server.answer = lambda *_: completion(None, refusal="No card games")
    with pytest.raises(IllegalActionError, match="marks no move"):
        load("llm:tiny,retries=0,transcripts=talk.jsonl").act(views()[0])
    assert lines_of(tmp_path / "talk.jsonl")[0]["replies"][0]["text"] == "No card games"


def test_a_limit_that_the_server_ignores_stops_the_run(server):
    server.extra = {"usage": {"completion_tokens": 65}}
    load("llm:tiny,max_completion_tokens=65").act(views()[0])
    with pytest.raises(ConnectionError, match="Give max_tokens instead"):
        load("llm:tiny,max_completion_tokens=64").act(views()[0])


def test_connecting_has_a_shorter_timeout_than_replying(server, monkeypatch):
    clients, build = [], openai.OpenAI
    monkeypatch.setattr(openai, "OpenAI", lambda **given: clients.append(given) or build(**given))
    load("llm:tiny").act(views()[0])
    assert (clients[0]["timeout"].connect, clients[0]["timeout"].read) == (5, 600)


def test_a_result_names_the_model_that_answered_and_another_stops_the_run(server):
    server.extra = {"model": "first.gguf"}
    result = arena("llm:tiny", "greedy", deals=1, resume="kept", **SHORT)
    assert "llm:tiny was answered by first.gguf" in str(result)
    model = load("llm:tiny")
    model.act(views()[0])

    server.extra = {"model": "second.gguf"}
    with pytest.raises(ValueError, match="llm:tiny"):
        arena("llm:tiny", "greedy", deals=1, resume="kept", **SHORT)
    with pytest.raises(ConnectionError, match=r"first with 'first\.gguf' and then with 'second"):
        model.act(views()[0])


def test_an_ask_has_only_the_digest_that_it_declares():
    def ask(conversations):
        return list(map(last_legal, conversations))

    assert LanguageModel(ask).digest is None
    ask.digest = "v1"
    assert LanguageModel(ask).digest == "v1"


@pytest.mark.slow
def test_a_stopped_run_resumes_and_its_files_call_nobody(server, tmp_path, capsys):
    def run(model, *more):
        flags = "--players 2,3 --deals 2 -o rounds=1 -o hand_size=4 --on-fault forfeit --seed 0"
        more += ("--resume", "kept", "--record", "games.jsonl")
        with pytest.raises(SystemExit) as ended:
            main(["arena", model, "greedy", *flags.split(), *more])
        return ended.value.code or 0

    def echo(number, request):
        return completion(f"Your key is {KEY}") if number == 2 else None

    def fail_at_three(number, request):
        return (500, {}) if "3 players" in request["messages"][0]["content"] else None

    server.answer = lambda *asked: echo(*asked) or fail_at_three(*asked)
    assert run("llm:tiny,max_retries=0,transcripts=talk.jsonl") != 0
    before, server.answer = len(server.requests), echo
    assert run("llm:tiny", "--json", "a.json") == 0
    resumed = server.requests[before + 1 :]  # the first request only asks which model answers
    assert all("3 players" in each["messages"][0]["content"] for each in resumed)
    rows = json.loads((tmp_path / "a.json").read_text())["results"]
    ours = [row for row in rows if row["policy"] == "llm:tiny"]
    assert [(row["forfeits"], row["counts"]["invalid_replies"]) for row in ours] == [(0, 1), (0, 0)]

    asked = len(server.requests)
    with pytest.raises(SystemExit) as ended:
        main(["replay", "games.jsonl"])
    assert not ended.value.code and len(server.requests) == asked
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(KEY.encode() in content for content in written)
    assert KEY not in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("llm:", "needs a model's name"),
        (f"llm:tiny,api_key={KEY}", "unknown llm: setting 'api_key'"),
        ("llm:tiny,temperature=warm", "temperature"),
        ("llm:tiny,concurrency=0", "concurrency"),
        ("llm:tiny,retries=-1", "retries must be"),
    ],
)
def test_bad_settings_are_named(server, name, why):
    with pytest.raises(ValueError, match=why) as failure:
        load(name)
    assert KEY not in str(failure.value)


def test_no_server_is_assumed(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with pytest.raises(ValueError, match="OPENAI_BASE_URL"):
        load("llm:tiny")
