/** Turns what is in the editor into parts of a prompt. */

import * as vscode from "vscode";
import type { Block } from "./protocol";

/** The text as the editor has it, under a URI that names its lines. An empty range is the file. */
export function excerpt(document: vscode.TextDocument, range: vscode.Range): Block {
  const { start, end, isEmpty } = range;
  const last = end.character === 0 ? end.line : end.line + 1;
  const fragment = isEmpty ? "" : `L${start.line + 1}-${last}`;
  const uri = document.uri.with({ query: "", fragment }).toString();
  return {
    type: "resource",
    resource: { uri, text: document.getText(isEmpty ? undefined : range) },
  };
}

/** Offers to send a problem under the cursor to the chat. */
export const quickFixes: vscode.CodeActionProvider = {
  provideCodeActions(document, _range, { diagnostics }) {
    const [first] = diagnostics;
    if (!first) return [];
    const { start, end } = diagnostics.reduce((all, { range }) => all.union(range), first.range);
    const lines = document.validateRange(new vscode.Range(start.line, 0, end.line + 1, 0));
    const problems = diagnostics.map(
      ({ range, message }) => `line ${range.start.line + 1}: ${message}`,
    );
    const prompt: Block[] = [
      { type: "text", text: `Fix this:\n${problems.join("\n")}` },
      excerpt(document, lines),
    ];
    const action = new vscode.CodeAction("Fix with treadle", vscode.CodeActionKind.QuickFix);
    action.command = { title: action.title, command: "treadle.send", arguments: [prompt] };
    return [action];
  },
};
