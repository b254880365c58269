"""`treadle stdio` under pytest-lsp, with real editors' capabilities and its checks of the spec."""

import asyncio

import pytest
import pytest_asyncio
import pytest_lsp
from lsprotocol import converters, types
from pygls.workspace import TextDocument

from support.daemon import TREADLE
from support.model import call

pytestmark = [pytest.mark.asyncio, pytest.mark.filterwarnings("error")]

LINE = types.Range(types.Position(0, 0), types.Position(0, 5))


def make_converter():
    """lsprotocol's own takes any code action that has a command for a bare command."""
    converter = converters.get_converter()

    def action(sent, _):
        bare = isinstance(sent["command"], str)
        return converter.structure(sent, types.Command if bare else types.CodeAction)

    converter.register_structure_hook(types.Command | types.CodeAction, action)
    return converter


def make_client():
    client = pytest_lsp.LanguageClient(converter_factory=make_converter)
    pytest_lsp.client.register_lsp_features(client, pytest_lsp.client.DEFAULT_CLIENT_FEATURES)
    return client


@pytest_asyncio.fixture
async def lsp(daemon):
    config = pytest_lsp.ClientServerConfig(
        server_command=[TREADLE, "stdio"], server_env=daemon.env, client_factory=make_client
    )
    client = await config.start()
    yield client
    await client.shutdown_session()
    assert client._server.returncode == 0
    await client.stop()


async def open_file(lsp, workspace, editor, text):
    capabilities = pytest_lsp.client_capabilities(editor)
    params = types.InitializeParams(capabilities, root_uri=workspace.as_uri())
    result = await lsp.initialize_session(params)
    uri = (workspace / "a.txt").as_uri()
    item = types.TextDocumentItem(uri, "plaintext", 1, text)
    lsp.text_document_did_open(types.DidOpenTextDocumentParams(item))
    return result, uri


async def actions_for(lsp, uri, *diagnostics):
    context = types.CodeActionContext(list(diagnostics))
    params = types.CodeActionParams(types.TextDocumentIdentifier(uri), LINE, context)
    return await lsp.text_document_code_action_async(params)


async def run(lsp, command):
    """Choose a code action, and give the message that ends its run."""
    ended = asyncio.ensure_future(lsp.protocol.wait_for_notification_async("window/showMessage"))
    params = types.ExecuteCommandParams(command.command, command.arguments)
    await lsp.workspace_execute_command_async(params)
    return (await ended).message


@pytest.mark.parametrize("editor", ["visual-studio-code", "neovim", "emacs"])
async def test_explain(lsp, workspace, model, editor):
    model.script("A Greek letter.")
    result, uri = await open_file(lsp, workspace, editor, "alpha\n")
    explain, _ = await actions_for(lsp, uri)
    assert explain.command in result.capabilities.execute_command_provider.commands
    assert (await run(lsp, explain)).startswith("treadle: A Greek letter.")


async def test_a_fix_with_a_tool_loop(lsp, workspace, model):
    model.script(
        [call("read", path="a.txt"), call("diagnostics")],
        call("edit", path="a.txt", old="alhpa", new="alpha"),
        call("bash", command="touch checked"),
        "Fixed the spelling.",
    )
    _, uri = await open_file(lsp, workspace, "visual-studio-code", "alhpa, unsaved\n")
    document, questions = TextDocument(uri, "alhpa, unsaved\n"), []

    @lsp.feature(types.WORKSPACE_APPLY_EDIT)
    def apply(params):
        (change,) = params.edit.document_changes
        assert change.text_document.version == 1
        changes = [
            types.TextDocumentContentChangePartial(e.range, e.new_text) for e in change.edits
        ]
        document.apply_change(*changes)
        version = types.VersionedTextDocumentIdentifier(2, uri)
        lsp.text_document_did_change(types.DidChangeTextDocumentParams(version, changes))
        return types.ApplyWorkspaceEditResult(applied=True)

    @lsp.feature(types.WINDOW_SHOW_MESSAGE_REQUEST)
    def ask(params):
        questions.append(params.message)
        return params.actions[0]

    fix, *_ = await actions_for(lsp, uri, types.Diagnostic(LINE, "Unknown word"))
    assert fix.kind == types.CodeActionKind.QuickFix
    assert "Fixed the spelling. · Changed: a.txt, checked" in await run(lsp, fix.command)

    results = [m["content"] for m in model.requests[1]["messages"] if m["role"] == "tool"]
    assert results == ["alhpa, unsaved\n", "a.txt:1: error: Unknown word"]
    assert document.source == "alpha, unsaved\n"
    assert (workspace / "a.txt").read_text() == "alpha\n"
    assert len(questions) == 1 and "touch checked" in questions[0]
    (progress,) = lsp.progress_reports.values()
    assert [progress[0].kind, progress[-1].kind] == ["begin", "end"]
    assert "Edit a.txt" in [step.message for step in progress]
