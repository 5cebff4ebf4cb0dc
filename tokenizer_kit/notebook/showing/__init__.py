"""Shows tables, tokens, windows and plots in a notebook."""
