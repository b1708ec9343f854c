"""Five questions about 1 A.M. Jailbreak: a lab plays, and each question measures its games."""
