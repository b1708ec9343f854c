# What check-wheel and check-oldest share. Sourcing it makes an empty venv, $base, and moves to a
# user's project outside the checkout, whose packages are named as our outer folders are.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH NUMBA_CACHE_DIR XDG_CACHE_HOME
export OMP_NUM_THREADS=1 ORT_DISABLE_TELEMETRY=1 PIP_DISABLE_PIP_VERSION_CHECK=1
base=$work/base
"${PYTHON:-python3}" -m venv "$base"

mkdir -p "$work/project/agents" "$work/project/experiments"
cd "$work/project"
touch agents/__init__.py experiments/__init__.py
echo 'def first(observation, mask): return mask.argmax()' >agents/mine.py

champion_beats_greedy() {
  "$@" arena champion greedy --players 2 --deals 100 --json result.json
  "$base/bin/python" -c 'import json; assert json.load(open("result.json"))["results"][0]["win_share"] > 0.8'
  rm result.json
}

use_base_install() {
  local jailbreak=$base/bin/jailbreak
  "$base/bin/pip" check
  echo "== The environments, beside a user's own agents/ folder"
  cp "$checkout/.ci/use_environments.py" .
  "$base/bin/python" use_environments.py
  "$jailbreak" arena agents.mine:first greedy --deals 10

  echo "== The whole ladder, on workers"
  champion_beats_greedy "$jailbreak"
  "$jailbreak" arena random greedy heuristic search champion master --option rounds=1 --deals 2 \
    --workers 2 --html report.html
  "$jailbreak" arena master-v2 champion-v2 --option rounds=1 --deals 2

  echo "== The commands that need no extra"
  "$jailbreak" --help >/dev/null
  "$jailbreak" evaluate heuristic --players 2 --deals 10 --json score.json
  echo '{"hands": [[3, 4, "L"], 6], "deck": 9, "cell": [2, 2, 5, 6, 7], "tunnel": [5, 6],
    "played": [1, 1, 1, 2, 3, 3, 4, 4, 4, 5, 5, 6, 6, 7, 7, 8, 8, 8, "L"]}' >table.json
  "$jailbreak" advise table.json
  "$jailbreak" record champion --games 4 --out games.jsonl
  "$jailbreak" replay games.jsonl --html replay.html

  echo "== Mistakes get one clear line"
  refused 'pip install' "$jailbreak" train --out run
  [[ ! -e run ]]
  refused 'no-such-flag' "$jailbreak" arena --no-such-flag
}

refused() {
  if "${@:2}" 2>error.txt; then return 1; fi
  grep -F -- "$1" error.txt
  if grep Traceback error.txt; then return 1; fi
}

use_train_extra() {
  for trainer in train selfplay; do
    "$1" -m jailbreak_experiments "$trainer" --players 2 --steps 8192 --eval-deals 10 --out "runs/$trainer"
  done
  "$base/bin/jailbreak" arena runs/train runs/selfplay --deals 10
}

use_onnx_extra() {
  "$1" -m jailbreak_experiments export runs/selfplay --out agent.onnx
  "$1" -m jailbreak_experiments arena agent.onnx greedy --deals 10
}

use_minari_extra() {
  MINARI_DATASETS_PATH=$work/minari "$1" -c '
from jailbreak_env.records import to_minari
assert to_minari("games.jsonl", "jailbreak/champion-v0").total_episodes == 4 * 2'
}

use_jax_extra() {
  "$1" - <<'PYTHON'
import jax
import jailbreak_env.jax
from jailbreak_env.jax import Spares, act_randomly

env, key = jailbreak_env.jax.make(2, rounds=1), jax.random.key(0)

def decide(carry, key):
    state = jax.vmap(env.step)(carry[0], act_randomly(key, carry[0].legal_action_mask))
    return carry[1].restart(state), state.terminated

start = jax.jit(lambda: (jax.vmap(env.init)(jax.random.split(key, 8)), Spares.deal(env, key)))()
ended = jax.lax.scan(decide, start, jax.random.split(key, 100))[1].sum(axis=0)
assert ((ended >= 1) & (ended <= 6)).all(), ended
game = jailbreak_env.Game(2, rounds=1, seed=0)
assert (env.from_game(game).observation == game.view(0).observation).all()
PYTHON
  "$1" -m jailbreak_experiments selfplay --backend jax --players 2,3 --games 32 --opponents self \
    --steps 2048 --eval-deals 2 --out runs/jax
  "$1" -m jailbreak_experiments selfplay --steps 4096 --out runs/jax --resume
}
