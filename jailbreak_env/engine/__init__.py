"""What plays any game: one game or many, views, history, policies and rewards."""
