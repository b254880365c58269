"""The LSP features that an editor gets: the capabilities, and the handler of each method."""

from lsprotocol import types

from treadle.protocol.base import Json
from treadle.protocol.requests import RunRef, StartRun
from treadle.rpc.peer import Handler
from treadle.server.connection import Connection
from treadle.server.lsp.actions import COMMANDS, KINDS, Actions
from treadle.server.lsp.editor import Editor
from treadle.server.lsp.problems import Problems


class Features:
    def __init__(self, connection: Connection, editor: Editor, own_ui: bool) -> None:
        self._documents = connection.daemon.editors
        self._editor = editor
        self._problems = Problems(editor)
        self._actions = Actions(connection, editor, self._problems, own_ui)

    def capabilities(self) -> Json:
        return {
            "positionEncoding": self._editor.encoding,
            "textDocumentSync": {
                "openClose": True,
                "change": self._editor.sync.value,
                "save": True,
            },
            "codeActionProvider": {"codeActionKinds": KINDS} if self._actions.literals else True,
            "executeCommandProvider": {"commands": COMMANDS},
            "workspace": {"workspaceFolders": {"supported": True, "changeNotifications": True}},
        }

    def handlers(self) -> dict[str, Handler]:
        return {
            types.TEXT_DOCUMENT_DID_OPEN: self._did_open,
            types.TEXT_DOCUMENT_DID_CHANGE: self._editor.did_change,
            types.TEXT_DOCUMENT_DID_SAVE: self._editor.did_save,
            types.TEXT_DOCUMENT_DID_CLOSE: self._editor.did_close,
            types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: self._publish,
            types.TEXT_DOCUMENT_CODE_ACTION: self._actions.offer,
            types.WORKSPACE_EXECUTE_COMMAND: self._actions.execute,
            types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS: self._editor.did_change_folders,
            types.WINDOW_WORK_DONE_PROGRESS_CANCEL: self._actions.cancel_progress,
        }

    def start_run(self, order: StartRun) -> RunRef:
        """The native `run/start`, with LSP's progress and dialogs for a client that has them."""
        return self._actions.start_run(order)

    # A client counts as an editor only once it reports something, so scripts cost tools nothing.

    def _did_open(self, params: types.DidOpenTextDocumentParams) -> None:
        self._documents.join(self._editor, self._problems)
        self._editor.did_open(params)

    def _publish(self, params: types.PublishDiagnosticsParams) -> None:
        self._documents.join(self._editor, self._problems)
        self._problems.publish(params)

    def unreadable(self, method: str, params: object, why: str) -> None:
        """A notification has no answer to carry its error."""
        self._editor.say(types.MessageType.Error, f"Can't read a {method}: {why}")
        match params:
            case {"textDocument": {"uri": str(uri)}} if method == types.TEXT_DOCUMENT_DID_CHANGE:
                if buffer := self._editor.buffers.get(uri):
                    buffer.garbled = True

    def close(self) -> None:
        self._documents.leave(self._editor)
        self._editor.close()
        self._actions.close()
