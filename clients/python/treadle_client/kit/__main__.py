"""Serves one plugin file on stdin and stdout: `python -m treadle_client.kit FILE`."""

import contextlib
import itertools
import json
import os
import queue
import sys
import threading
from typing import Any, BinaryIO

from treadle_client.kit.events import Json, Record
from treadle_client.kit.harness import Harness, HarnessError
from treadle_client.kit.lanes import Job, Lanes
from treadle_client.kit.plugin import Plugin

GONE = {"error": {"message": "The daemon has stopped this plugin."}}


class Server:
    def __init__(self, path: str, output: BinaryIO) -> None:
        self._path = path
        self._output = output
        self._writing = threading.Lock()
        self._lanes = Lanes(self._run)
        self._ids = itertools.count(1)
        self._answers: dict[int, queue.SimpleQueue[Json]] = {}
        self._reported: set[str] = set()
        self._setup: Json = {}
        self._open = True
        self._plugin: Plugin | BaseException
        try:  # on the main thread, as modules expect
            self._plugin = Plugin(path)
        except BaseException as error:
            self._plugin = error

    def serve(self, lines: BinaryIO) -> None:
        decode = json.JSONDecoder(object_hook=Record).decode
        for line in lines:
            message = decode(line.decode())
            if "method" not in message:
                if answer := self._answers.get(message["id"]):
                    answer.put(message)
            elif message["method"] != "$/cancelRequest":  # a thread can't be stopped
                self._lanes.add(Job(message["method"], message["params"], message.get("id")))
        self._open = False
        for answer in list(self._answers.values()):
            answer.put(GONE)
        self._lanes.wait()

    def _run(self, job: Job) -> None:
        if job.method == "initialize":
            self._setup = job.params
        harness = Harness(self._ask, self._setup, job.params, job.id)
        try:
            if isinstance(self._plugin, BaseException):
                raise self._plugin
            result = self._plugin.handle(job.method, job.params, harness)
            if job.id is not None:
                self._write(id=job.id, result=result)
        except BaseException as error:  # `sys.exit` too, which would end only this thread
            why = self._explain(error)
            if job.id is not None:
                self._write(id=job.id, error={"code": -32603, "message": why})
            elif job.method not in self._reported:
                self._reported.add(job.method)
                name = os.path.basename(self._path)
                with contextlib.suppress(HarnessError):
                    harness.notify(f"{name} failed in {job.method}: {why}", "error")

    def _explain(self, error: BaseException) -> str:
        """Log the traceback, and give one line with the place in the plugin's own file."""
        import traceback

        traceback.print_exception(error)
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == self._path]
        return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")

    def _ask(self, method: str, params: Json) -> Any:
        msg_id = next(self._ids)
        self._answers[msg_id] = answer = queue.SimpleQueue[Json]()
        try:
            self._write(id=msg_id, method=method, params=params)
            message = answer.get() if self._open else GONE
        finally:
            del self._answers[msg_id]
        if "error" in message:
            raise HarnessError(message["error"]["message"])
        return message["result"]

    def _write(self, **message: Any) -> None:
        line = json.dumps({"jsonrpc": "2.0", **message}, allow_nan=False).encode() + b"\n"
        with self._writing, contextlib.suppress(BrokenPipeError):
            self._output.write(line)
            self._output.flush()


def main(path: str) -> None:
    # The protocol moves to private descriptors, so `print`, `input` and children can't touch it.
    lines, output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    Server(path, output).serve(lines)


if __name__ == "__main__":
    main(sys.argv[1])
