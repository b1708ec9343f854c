"""Measuring policies: the arena, the benchmark, studies, and the `jailbreak` command."""
