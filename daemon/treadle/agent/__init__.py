"""The agent loop and its stages. It reaches the world only through ports."""
