#!/bin/sh
# The table in docs/exploitability.md. Writes its networks under runs/.
set -e
jailbreak selfplay --preset tiny --steps 300000 --seed 0 --out runs/tiny
for policy in random greedy runs/tiny; do
    for steps in 2000000 300000; do
        jailbreak exploit "$policy" --preset tiny --steps $steps --deals 20000 --seed 0 \
            --out "runs/exploit-$(basename "$policy")-$steps"
    done
done
jailbreak ground-truth random greedy runs/tiny runs/tiny@sampled cfr
