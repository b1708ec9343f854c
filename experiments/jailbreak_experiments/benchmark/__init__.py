"""`jailbreak bench`: how fast the environment is, beside its peers."""
