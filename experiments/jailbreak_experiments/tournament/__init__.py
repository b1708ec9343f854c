"""The arena. A run flows one way: entrants, plan, chunks, outcomes, summary, result."""
