"""Policies and network features that are particular to 1 A.M. Jailbreak."""
