"""The child process: gets a model, then serves it on loopback, behind a key, until stopped."""

import mmap
import secrets
import signal
import struct
import sys
from pathlib import Path
from typing import Any

import xllamacpp  # type: ignore[import-untyped]

from treadle.models.local import weights
from treadle.models.local.report import Report, Unusable

USUAL_WINDOW = 32_768  # a model's whole window can need more memory than its weights
SMALL_BYTES = 3_000_000_000
SMALL_OUTPUT = 1024  # a small model that loops would otherwise go on for minutes
HEADER_BYTES = 64 * 1024 * 1024
TEMPLATE = Path(__file__).with_name("tools.jinja")


def metadata(path: Path, key: str) -> Any:
    """A string or number from the file's header. gguf's reader takes seconds over a vocabulary."""
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise Unusable(f"{path} is not a GGUF file.")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            label = struct.pack("<Q", len(key)) + key.encode()
            if (at := data.find(label, 0, HEADER_BYTES)) < 0:
                return None
            data.seek(at + len(label))
            if data.read(4) != struct.pack("<I", 8):
                return int.from_bytes(data.read(4), "little")
            return data.read(int.from_bytes(data.read(8), "little")).decode(errors="replace")


def start(path: Path, window: int) -> tuple[Any, dict[str, Any]]:
    trained = metadata(path, f"{metadata(path, 'general.architecture')}.context_length")
    template = metadata(path, "tokenizer.chat_template") or ""
    small = sum(part.stat().st_size for part in _parts(path)) < SMALL_BYTES
    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key := secrets.token_urlsafe()]
    params.n_ctx = min(window or USUAL_WINDOW, trained or USUAL_WINDOW)
    params.cache_ram_mib = 1024
    params.ui = params.endpoint_slots = params.warmup = False
    if "<|im_start|>" in template and "tools" not in template:  # it would drop them silently
        params.chat_template = TEMPLATE.read_text()
        params.sampling.temp = 0.0
        params.n_predict = SMALL_OUTPUT
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        fix = "The file may be cut short, of too new a kind, or too large for this machine."
        raise Unusable(f"llama.cpp can't load {path}: {error}. {fix}") from None
    address = server.listening_address
    return server, {"address": address, "key": key, "window": params.n_ctx, "small": small}


def _parts(path: Path) -> list[Path]:
    name, sharded, _ = path.name.partition("-00001-of-")
    return list(path.parent.glob(f"{name}-*-of-*.gguf")) if sharded else [path]


def main(source: str, window: str) -> None:
    report = Report()
    try:
        _server, ready = start(weights.obtain(source, report), int(window))
    except Unusable as error:
        return report.send(reason=error.reason, message=str(error))
    except OSError as error:
        return report.send(reason="bad-config", message=f"Can't prepare {source}: {error}.")
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    report.send(**ready)
    while True:
        signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
