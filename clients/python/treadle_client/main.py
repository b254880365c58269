"""The `treadle` command's entry point. It imports only what the subcommand needs."""

import sys

RELAYS = {"stdio": "native", "acp": "acp", "mcp": "mcp"}


def main() -> int:
    if sys.platform == "win32":
        print("treadle needs Linux or macOS. On Windows, install it inside WSL.", file=sys.stderr)
        return 2
    try:
        # Many LSP clients add `--stdio` to whatever command they are given.
        if sys.argv[2:] in ([], ["--stdio"]) and (dialect := RELAYS.get("".join(sys.argv[1:2]))):
            from treadle_client.relay import relay

            return relay(dialect)
        from treadle_client.cli import dispatch

        return dispatch(sys.argv[1:])
    except KeyboardInterrupt:
        return 130
