#!/bin/sh
# The table in docs/ground-truth.md. Writes its networks under runs/.
set -e
jailbreak selfplay --preset tiny --steps 300000 --seed 0 --out runs/tiny
for policy in random greedy runs/tiny; do
    for steps in 2000000 300000; do
        jailbreak exploit "$policy" --preset tiny --steps $steps --deals 20000 --seed 0 \
            --out "runs/exploit-$(basename "$policy")-$steps"
    done
done
python -m jailbreak_experiments.ground_truth random greedy runs/tiny runs/tiny@sampled cfr
