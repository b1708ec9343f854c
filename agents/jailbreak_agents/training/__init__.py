"""The run around any learner: its start, its loop and its folder."""
