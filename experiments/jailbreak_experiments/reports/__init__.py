"""Tables and plots for people: in a terminal, in Markdown, and in HTML with no plotting library."""
