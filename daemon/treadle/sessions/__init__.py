"""Conversations that outlive connections and the daemon."""
