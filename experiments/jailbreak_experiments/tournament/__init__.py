"""The arena. A run flows one way: entrants, plan, chunks, summary, result."""
