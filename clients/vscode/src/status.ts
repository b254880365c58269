/** The status bar's item: what the run is doing, its latest hint, and what the session has cost. */

import * as vscode from "vscode";
import type { Conversation } from "./conversation";
import { count, dollars, joined } from "./words";

export function showStatus(conversation: Conversation): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Right);
  item.name = "treadle";
  item.command = "treadle.open";

  function draw(): void {
    const { trouble, questions, gate, running, model, mode } = conversation.standing;
    const { costUsd, context, hint } = conversation.session ?? {};
    const waiting = questions.length > 0 || gate !== undefined;
    const cost = !!costUsd && dollars(costUsd);
    if (trouble) item.text = "$(debug-disconnect) treadle: not connected";
    else if (waiting) item.text = joined("$(bell-dot) treadle: waiting for you", cost);
    else if (running) item.text = joined("$(loading~spin) treadle", hint, cost);
    else item.text = joined("$(comment) treadle", model, cost);
    const share = context?.window ? ` (${Math.round((100 * context.used) / context.window)}%)` : "";
    item.tooltip =
      trouble ??
      joined(model, mode, context && `${count(context.used, "token")} of context${share}`);
    item.backgroundColor =
      trouble || waiting ? new vscode.ThemeColor("statusBarItem.warningBackground") : undefined;
  }

  draw();
  item.show();
  return vscode.Disposable.from(
    item,
    conversation.onUpdate(({ type }) => type === "standing" && draw()),
  );
}
