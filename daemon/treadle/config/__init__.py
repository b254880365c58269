"""Settings: where they come from, which of them are trusted, and which are secret."""
