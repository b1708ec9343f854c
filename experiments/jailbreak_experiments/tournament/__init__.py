"""The arena. A run flows one way: entrants, schedule, chunks, outcomes, summary, result."""
