"""JSON-RPC over byte streams, for clients and plugins alike."""
