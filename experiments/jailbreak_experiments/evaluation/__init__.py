"""The benchmark: one score for a policy, or for a group of runs. `protocol` defines it."""
