"""The chat in the terminal: bare `treadle`."""
