"""Listeners, connections and the dialects that they speak."""
