"""The score: one figure for a policy, or for a group of runs. `protocol` defines it."""
