"""What makes the daemon a language server: documents, diagnostics and code actions."""
