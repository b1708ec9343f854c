"""Monte Carlo search in 1 A.M. Jailbreak: sample the hidden cards, and try moves in each deal.

The masters, advice and `exploit` share it. The masters are frozen, so their moves pin its results.
"""
