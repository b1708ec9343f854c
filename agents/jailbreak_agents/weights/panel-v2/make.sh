#!/usr/bin/env bash
# How release 0.2.0 made the panels of jailbreak-score-v2. They are frozen: sums vary between
# processors, so a rerun gives other weights. Run it in an empty folder.
set -euo pipefail

weak="-o rounds=1 --eval-against heuristic --eval-deals 200"
jailbreak selfplay $weak --steps 400000 --seed 201 --out runs/weak/ppo-201
jailbreak selfplay $weak --steps 400000 --seed 202 --move-layers 64,32 --out runs/weak/ppo-202
jailbreak selfplay $weak --steps 300000 --seed 203 --move-layers 64,32 --algorithm td \
  --out runs/weak/td-203
jailbreak selfplay $weak --steps 200000 --seed 204 --no-move-features --out runs/weak/ppo-204

strong="--algorithm td -o rounds=1 --games 512 --rollout 96 --batch-size 2048 --muon-rate 0.012
  --final-temperature 0.07 --eval-every 12500000 --eval-against champion-v0 --eval-deals 400"
jailbreak selfplay $strong --steps 25000000 --seed 101 --out runs/strong/td-101
jailbreak selfplay $strong --steps 25000000 --seed 102 --out runs/strong/td-102
jailbreak selfplay $strong --steps 10000000 --seed 104 --out runs/strong/td-104

# Keep each run's last weights in 16 bits, with its logits divided by the panel's temperature.
python - <<'END'
import dataclasses
from pathlib import Path

from jailbreak_agents.networks.checkpoint import load_checkpoint

for panel, temperature in {"weak": 1, "strong": 0.25}.items():
    for run in Path("runs", panel).iterdir():
        trained = load_checkpoint(run)
        stack = "moves." if "moves.0.bias" in trained.weights else "policy."
        last = max(name for name in trained.weights if name.startswith(stack)).removesuffix("weight")
        weights = {
            name: (values / temperature if name.startswith(last) else values).astype("float16")
            for name, values in trained.weights.items()
        }
        notes = {key: trained.training[key] for key in ("trainer", "seed", "steps", "options")}
        dataclasses.replace(trained, weights=weights, training=notes).save(Path(panel, run.name))
END
