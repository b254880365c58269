"""The embedded model. Only `embedded` runs in the daemon; the rest is its child process."""
