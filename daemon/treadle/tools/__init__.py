"""The built-in tools, and the workspace they act on."""
