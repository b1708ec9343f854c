#!/bin/sh
# Checks jailbreak exploit against exact values on the tiny table. Writes its networks under runs/.
set -e
jailbreak selfplay --preset tiny --seed 0 --out runs/tiny
for policy in random greedy runs/tiny; do
    jailbreak exploit "$policy" --preset tiny --deals 20000 --search-deals 2000 --seed 0 \
        --out "runs/exploit-$(basename "$policy")"
done
jailbreak ground-truth random greedy runs/tiny runs/tiny@sampled cfr
