"""The ladder of policies for 1 A.M. Jailbreak, and the searches behind it."""
