"""Questions about 1 A.M. Jailbreak, each answered by play. `catalogue` lists them."""
