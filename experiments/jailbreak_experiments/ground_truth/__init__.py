"""The earlier way to run `jailbreak ground-truth`."""
