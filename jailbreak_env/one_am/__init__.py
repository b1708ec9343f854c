"""1 A.M. Jailbreak."""
