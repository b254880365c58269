"""Clients of the treadle daemon: the command line, the relay, a typed client, the plugin kit."""
