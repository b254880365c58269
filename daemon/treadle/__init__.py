"""The treadle daemon."""
