/** Shows the daemon the open files and their diagnostics, and applies its edits to them. */

import * as vscode from "vscode";
import type { MessageConnection } from "vscode-jsonrpc";
import type * as lsp from "vscode-languageserver-types";

export const CAPABILITIES = {
  general: { positionEncodings: ["utf-16"] },
  textDocument: { synchronization: { didSave: true } },
  workspace: { applyEdit: true, workspaceEdit: { documentChanges: true } },
};

export function shareDocuments(connection: MessageConnection): vscode.Disposable {
  async function notify(name: string, uri: vscode.Uri, params: object): Promise<void> {
    if (uri.scheme !== "file") return;
    try {
      await connection.sendNotification(`textDocument/${name}`, params);
    } catch {
      // The link is down, and the next connection starts afresh.
    }
  }

  function tell(name: string, { uri }: vscode.TextDocument, fields = {}, more = {}): void {
    void notify(name, uri, { textDocument: { uri: uri.toString(), ...fields }, ...more });
  }

  function opened(document: vscode.TextDocument): void {
    const { languageId, version } = document;
    tell("didOpen", document, { languageId, version, text: document.getText() });
  }

  function changed({ document, contentChanges }: vscode.TextDocumentChangeEvent): void {
    if (!contentChanges.length) return;
    const changes = contentChanges.map(({ range, text }) => ({ range: plain(range), text }));
    tell("didChange", document, { version: document.version }, { contentChanges: changes });
  }

  function diagnosed(uri: vscode.Uri): void {
    const diagnostics = vscode.languages.getDiagnostics(uri).map((found) => ({
      range: plain(found.range),
      severity: found.severity + 1,
      message: found.message,
      source: found.source,
    }));
    void notify("publishDiagnostics", uri, { uri: uri.toString(), diagnostics });
  }

  vscode.workspace.textDocuments.forEach(opened);
  for (const [uri] of vscode.languages.getDiagnostics()) diagnosed(uri);
  return vscode.Disposable.from(
    vscode.workspace.onDidOpenTextDocument(opened),
    vscode.workspace.onDidChangeTextDocument(changed),
    vscode.workspace.onDidSaveTextDocument((document) => tell("didSave", document)),
    vscode.workspace.onDidCloseTextDocument((document) => tell("didClose", document)),
    vscode.languages.onDidChangeDiagnostics(({ uris }) => uris.forEach(diagnosed)),
    connection.onRequest("workspace/applyEdit", applyEdit),
  );
}

interface EditRequest {
  edit: { documentChanges: lsp.TextDocumentEdit[] };
}

async function applyEdit({
  edit,
}: EditRequest): Promise<{ applied: boolean; failureReason?: string }> {
  const all = new vscode.WorkspaceEdit();
  for (const { textDocument, edits } of edit.documentChanges) {
    const document = vscode.workspace.textDocuments.find(
      ({ uri }) => uri.toString() === textDocument.uri,
    );
    // VS Code checks this version again as it applies the edit, so a later keystroke refuses it too.
    if (document?.version !== textDocument.version) {
      return { applied: false, failureReason: "The file has changed in the editor." };
    }
    for (const { range, newText } of edits as lsp.TextEdit[]) {
      const { start, end } = range;
      const span = new vscode.Range(start.line, start.character, end.line, end.character);
      all.replace(document.uri, span, newText);
    }
  }
  return { applied: await vscode.workspace.applyEdit(all) };
}

/** VS Code's own ranges become arrays in JSON. */
function plain({ start, end }: vscode.Range): lsp.Range {
  return {
    start: { line: start.line, character: start.character },
    end: { line: end.line, character: end.character },
  };
}
