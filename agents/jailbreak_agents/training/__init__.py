"""The run around any learner: its start, its opponents, its folder and its processes."""
