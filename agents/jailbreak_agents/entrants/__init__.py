"""Whatever can take a seat: its name, its identity, and the kinds that are not networks."""
