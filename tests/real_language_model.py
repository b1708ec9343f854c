"""A check with real parts, outside pytest: serve a small model, play it, and train it briefly.

It needs the llm and train extras, `transformers[serving]` and `trl`, and downloads the model.
"""

import json
import os
import runpy
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jailbreak_experiments import arena

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RECIPE = Path(__file__).parents[1] / "experiments" / "recipes" / "language_grpo.py"


def wait_for(server, port):
    deadline = time.monotonic() + 900
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(1)
    raise SystemExit("the server did not start")


def play(folder):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    os.environ.update(OPENAI_BASE_URL=f"http://127.0.0.1:{port}/v1", OPENAI_API_KEY="none")
    command = [Path(sys.executable).with_name("transformers"), "serve", MODEL]
    flags = f"--host 127.0.0.1 --port {port} --device cpu --dtype float32 --default-seed 0"
    with subprocess.Popen([*command, *flags.split()]) as server:
        try:
            wait_for(server, port)
            model = f"llm:{MODEL},max_tokens=48,concurrency=1,transcripts={folder}/talk.jsonl"
            options = {"players": 2, "rounds": 1, "deals": 1, "seed": 0, "on_fault": "forfeit"}
            result = arena(model, "random", progress=False, **options)
        finally:
            server.terminate()
    print(result)
    decisions = [json.loads(line) for line in (folder / "talk.jsonl").read_text().splitlines()]
    replies = [reply for decision in decisions for reply in decision["replies"]]
    for reply in replies:
        print(f"{reply['text']!r}\n    {reply['problem'] or 'a legal move'}")
    (row,) = [row for row in result.results if row["policy"] != "random"]
    assert row["counts"]["replies"] == len(replies) >= 2
    assert row["counts"].get("invalid_replies", 0) == sum(bool(r["problem"]) for r in replies)
    assert row["forfeits"] == sum(decision["move"] is None for decision in decisions)
    assert all(reply["text"] for reply in replies)


def train(folder):
    import torch
    from transformers import AutoModelForCausalLM

    recipe = runpy.run_path(str(RECIPE))
    (view,) = recipe["positions"](1, 0)
    legal = recipe["write_prompt"](view).split("Legal moves: ")[1].split(", ")
    paid = [recipe["reward"](view, f"\\boxed{{{move}}}") for move in legal]
    assert recipe["reward"](view, "I fold") < min(paid) < max(paid)

    flags = f"{MODEL} --steps 2 --group 4 --tokens 12 --out {folder}/grpo"
    trainer = recipe["main"]([*flags.split(), "--opening", "My move is:"])
    rewards = [entry["reward"] for entry in trainer.state.log_history if "reward" in entry]
    saved = folder / "grpo" / "checkpoint-2"
    before, after = (AutoModelForCausalLM.from_pretrained(m) for m in (MODEL, saved))
    pairs = list(zip(before.parameters(), after.parameters(), strict=True))
    moved = sum(not torch.equal(old.float(), new.float()) for old, new in pairs)
    print(f"Mean reward at each step: {rewards}. {moved} of {len(pairs)} tensors changed.")
    assert moved or not any(entry.get("reward_std") for entry in trainer.state.log_history)
    assert len(rewards) == 2 and all(new.isfinite().all() for _, new in pairs)


if __name__ == "__main__":
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_UPDATE_CHECK="1")
    os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy', '')}"
    with tempfile.TemporaryDirectory() as name:
        for part in sys.argv[1:] or ["play", "train"]:
            {"play": play, "train": train}[part](Path(name))
