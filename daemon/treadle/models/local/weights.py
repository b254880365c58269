"""Gets a model's GGUF file, downloading and converting it the first time."""

import fcntl
import functools
import hashlib
import re
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import errors
from huggingface_hub.utils.tqdm import tqdm

from treadle.models.local import convert
from treadle.models.local.report import Report, Unusable

PREFERRED = ("q4_k_m", "q4_k", "q4_0", "q5_k", "q8_0")
SHOWN_FROM = 10_000_000  # bytes; a smaller file needs no progress bar

_SHARD = re.compile(r"-\d{5}-of-\d{5}")


def obtain(source: str, report: Report) -> Path:
    """Once this has worked for a source, it needs no network."""
    path = Path(source)
    if path.is_absolute() and not path.is_dir():
        if not path.is_file():
            raise Unusable(f"There is no model file at {path}.")
        return path
    stamp = [file.stat().st_mtime_ns for file in path.glob("*.safetensors") if path.is_absolute()]
    digest = hashlib.sha256(f"{source} {stamp}".encode()).hexdigest()[:16]
    folder = hub.cached_assets_path("treadle", re.sub(r"[^\w.-]", "-", path.name), digest)
    link = folder / "chosen"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # daemons of several homes share this cache
        if not link.exists():
            found = path if path.is_absolute() else _download(source, report)
            if found.is_dir():
                progress = functools.partial(report.progress, f"{path.name}: converting")
                convert.to_gguf(found, folder / "partial", progress)
                found = (folder / "partial").replace(folder / "q8_0.gguf")
            link.unlink(missing_ok=True)
            link.symlink_to(found)
        return link.readlink()


def choose(files: list[str], wanted: str) -> list[str]:
    """The parts of the GGUF file that `wanted` names, or of a middling quantisation."""
    models = sorted(f for f in files if f.lower().endswith(".gguf") and "mmproj" not in f.lower())
    for word in [wanted.lower()] if wanted else [*PREFERRED, ""]:
        if found := [file for file in models if word in file.lower()]:
            whole = _SHARD.sub("", min(found, key=len))
            return [file for file in models if _SHARD.sub("", file) == whole]
    if wanted:
        raise Unusable(
            f"No GGUF file matches `{wanted}`. There are: {', '.join(models) or 'none'}."
        )
    return []


def _download(source: str, report: Report) -> Path:
    """A GGUF file, or else a folder of weights that can be converted."""
    if not (match := re.fullmatch(r"([^/:]+/[^/:]+)(?:[/:](.+))?", source)):
        raise Unusable(f"`local/{source}` must be local/FILE.gguf or local/OWNER/REPOSITORY.")
    repository, wanted = match[1], match[2] or ""

    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(  # type: ignore[no-untyped-call]
                total=options.get("total"), initial=options.get("initial", 0), disable=True
            )

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            if self.total and self.total >= SHOWN_FROM:
                report.progress(f"{repository} ({self.total / 1e9:.1f} GB)", self.n, self.total)

    try:
        info = hub.model_info(repository)
        files = [file.rfilename for file in info.siblings or ()]

        def get(file: str) -> Path:
            return Path(hub.hf_hub_download(repository, file, revision=info.sha, tqdm_class=Bar))

        if parts := choose(files, wanted):
            return min(list(map(get, parts)))
        weights = [file for file in files if re.fullmatch(r"model[^/]*\.safetensors", file)]
        if not weights or not set(convert.DESCRIPTIONS) <= set(files):
            raise Unusable(f"{repository} has no GGUF file. {convert.FIX}")
        folder = next(iter({get(file).parent for file in convert.DESCRIPTIONS}))
        convert.describe(folder)  # refuse before the gigabytes
        for file in weights:
            get(file)
        return folder
    except errors.HFValidationError:
        raise Unusable(f"`{repository}` is not the name of a repository.") from None
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        refused = f"The model hub refused {repository} (HTTP {status})."
        if status in (401, 403, 404):
            raise Unusable(f"{refused} Check its name. If it is gated, set HF_TOKEN.") from None
        raise Unusable(f"{refused} Try again later.", "unreachable") from None
    except Unusable:
        raise
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        fix = "Check the network and free disk space, or name a file: --model local/FILE.gguf"
        raise Unusable(f"Can't download {repository}: {error}. {fix}", "unreachable") from None
