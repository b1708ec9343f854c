"""A person at the table against policies, in a terminal or a notebook."""
