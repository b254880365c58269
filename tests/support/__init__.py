"""What the tests drive: a daemon process, a client on its socket, and a model on loopback."""
