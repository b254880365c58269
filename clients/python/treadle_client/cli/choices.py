"""Turns the flags that `run` and the chat share into the params of `run/start`."""

from argparse import Namespace

from treadle_client.cli.output import UsageError
from treadle_client.messages import Json, given


def session_choices(args: Namespace) -> Json:
    """The part that a session can keep."""
    return given({"model": args.model, "mode": args.mode, "effort": args.effort})


def run_choices(args: Namespace) -> Json:
    """The part that holds for one run."""
    if args.repairs is not None and not args.verify:
        raise UsageError("--repairs needs at least one --verify COMMAND.")
    units = ("usd", "tokens", "turns", "seconds")
    return {
        "rules": {"allow": args.allow, "ask": args.ask, "deny": args.deny},
        "plugins": args.plugin,
        "budget": given({unit: getattr(args, f"budget_{unit}") for unit in units}) or None,
        "verify": args.verify and given({"commands": args.verify, "repairs": args.repairs}),
        "gate": [] if args.ask_above is None else ["explore"],
    }
