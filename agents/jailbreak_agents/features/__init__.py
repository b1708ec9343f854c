"""What networks and searches are told of 1 A.M. Jailbreak beyond its observation."""
