"""The `treadle` command. Scripts call it often, so it imports only what a subcommand needs."""

import importlib
import os
import sys

from treadle_client.cli.arguments import parse
from treadle_client.cli.output import Failure, UsageError, complain
from treadle_client.launch import DaemonError
from treadle_client.messages import INVALID_PARAMS, RequestError


def dispatch(argv: list[str]) -> int:
    if not sys.stdout or not sys.stderr:  # closed, as by `>&-`
        nowhere = open(os.devnull, "w")  # noqa: SIM115
        sys.stdout, sys.stderr = sys.stdout or nowhere, sys.stderr or nowhere
    try:
        args = parse(argv)
        module, function = args.handler.split(":")
        status: int = getattr(importlib.import_module(f"treadle_client.{module}"), function)(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # Whoever read our output has left, as `head` does. Python would flush it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except RequestError as error:
        complain(str(error))
        return 2 if error.code == INVALID_PARAMS else 1
    except (Failure, DaemonError, OSError) as error:
        complain(str(error))
        return 2 if isinstance(error, UsageError) else 1
    return status
