"""An editor that follows the LSP spec to the letter, in the plainest code that can."""

import re

from support.client import text

CAPABILITIES = {
    "workspace": {"applyEdit": True, "workspaceEdit": {"documentChanges": True}},
    "textDocument": {"codeAction": {"codeActionLiteralSupport": {}}},
}
WIDTHS = {
    "utf-8": lambda text: len(text.encode()),
    "utf-16": lambda text: len(text.encode("utf-16-le")) // 2,
    "utf-32": len,
}


def position(text, offset, encoding):
    lines = re.split(r"\r\n|\r|\n", text[:offset])
    return {"line": len(lines) - 1, "character": WIDTHS[encoding](lines[-1])}


def places(text):
    return [n for n in range(len(text) + 1) if text[max(n - 1, 0) : n + 1] != "\r\n"]


def offset(text, place, encoding):
    return next(n for n in places(text) if position(text, n, encoding) == place)


def edited(text, edit, encoding):
    start, end = (offset(text, edit["range"][side], encoding) for side in ("start", "end"))
    return text[:start] + edit["newText"] + text[end:]


def span(first, last=None):
    end = {"line": first, "character": 0} if last is None else {"line": last, "character": 1}
    return {"start": {"line": first, "character": 0}, "end": end}


def problem(line, message, severity=1):
    return {"range": span(line), "message": message, "severity": severity}


class Editor:
    def __init__(self, daemon, encoding="utf-16", capabilities=CAPABILITIES, **params):
        self.client = daemon.connect(initialize=False)
        self.client.answers["workspace/applyEdit"] = self.apply
        self.root = daemon.cwd
        self.encoding = encoding
        self.texts, self.versions, self.edits = {}, {}, []
        self.server = self.client.request(
            "initialize",
            capabilities={"general": {"positionEncodings": [encoding]}, **capabilities},
            **{"rootUri": self.root.as_uri(), **params},
        )

    def uri(self, name):
        return (self.root / name).as_uri()

    def text(self, name):
        return self.texts[self.uri(name)]

    def tell(self, method, /, **params):
        """A notification, which the daemon has dealt with when this returns."""
        self.client.notify(method, **params)
        self.client.request("daemon/status")

    def open(self, name, text=None):
        uri = self.uri(name)
        self.texts[uri] = (self.root / name).read_bytes().decode() if text is None else text
        self.versions[uri] = 1
        item = {"uri": uri, "languageId": "text", "version": 1, "text": self.texts[uri]}
        self.tell("textDocument/didOpen", textDocument=item)

    def type(self, name, old, new):
        before = self.text(name)
        start = before.index(old)
        ends = {"start": start, "end": start + len(old)}
        where = {side: position(before, n, self.encoding) for side, n in ends.items()}
        self._change(self.uri(name), {"range": where, "newText": new})
        self.client.request("daemon/status")

    def reload(self, name):
        self.type(name, self.text(name), (self.root / name).read_bytes().decode())

    def save(self, name):
        (self.root / name).write_bytes(self.text(name).encode())
        self.tell("textDocument/didSave", textDocument={"uri": self.uri(name)})

    def publish(self, name, *found, **more):
        params = {"uri": self.uri(name), "diagnostics": found, **more}
        self.client.notify("textDocument/publishDiagnostics", **params)

    def _change(self, uri, edit):
        self.texts[uri] = edited(self.texts[uri], edit, self.encoding)
        self.versions[uri] += 1
        self.client.notify(
            "textDocument/didChange",
            textDocument={"uri": uri, "version": self.versions[uri]},
            contentChanges=[{"range": edit["range"], "text": edit["newText"]}],
        )

    def apply(self, params):
        (change,) = params["edit"]["documentChanges"]
        uri, (edit,) = change["textDocument"]["uri"], change["edits"]
        if change["textDocument"]["version"] != self.versions[uri]:
            return {"applied": False}
        self.edits.append(edit)
        self._change(uri, edit)
        return {"applied": True}

    def call(self, name, /, **arguments):
        return text(self.client.request("tools/call", name=name, arguments=arguments))

    def actions(self, name, where, *found, **context):
        return self.client.request(
            "textDocument/codeAction",
            textDocument={"uri": self.uri(name)},
            range=where,
            context={"diagnostics": found, **context},
        )

    def execute(self, command, *arguments):
        return self.client.request("workspace/executeCommand", command=command, arguments=arguments)
