"""Foreign code, in child processes: plugins and MCP servers."""
