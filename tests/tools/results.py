"""A tool result's text, once it is known to be of the expected kind."""

from support.client import text


def ok(result):
    assert not result["isError"], text(result)
    return text(result)


def error(result):
    assert result["isError"], text(result)
    return text(result)


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
