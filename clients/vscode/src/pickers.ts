/** Quick picks for the session, the model, the mode and a slash command. */

import * as vscode from "vscode";
import type { Conversation } from "./conversation";
import type { Link } from "./link";
import type { Mode } from "./protocol";
import { dollars, joined } from "./words";

const LISTED_SESSIONS = 200;
const MODES: Record<Mode, string> = {
  standard: "Reads and edits inside the workspace go ahead, and the rest asks",
  restrictive: "Only reads go ahead, so each edit comes as a diff to approve",
  yolo: "Nothing asks: only deny rules and guards apply",
};

/** False if nothing was picked. */
export async function pickSession(link: Link, conversation: Conversation): Promise<boolean> {
  const lists = await Promise.all(
    (vscode.workspace.workspaceFolders ?? []).map(({ uri }) =>
      link.request("session/list", { cwd: uri.fsPath, limit: LISTED_SESSIONS }),
    ),
  );
  const items = lists
    .flatMap(({ sessions }) => sessions)
    .sort((a, b) => b.updatedAt.localeCompare(a.updatedAt))
    .map(({ sessionId, title, state, updatedAt, usage }) => ({
      sessionId,
      label: title || "Untitled",
      description: joined(
        sessionId === conversation.session?.id && "current",
        state !== "idle" && state,
        new Date(updatedAt).toLocaleString(),
        usage.costUsd !== null && dollars(usage.costUsd),
      ),
    }));
  const picked = await vscode.window.showQuickPick(
    [...items, { sessionId: undefined, label: "$(add) New session" }],
    { placeHolder: "Switch to a session of this workspace" },
  );
  if (picked) await conversation.open(picked.sessionId);
  return picked !== undefined;
}

export async function pickModel(conversation: Conversation): Promise<void> {
  const { current, models } = await conversation.request("models/list");
  const items = models
    .toSorted((a, b) => Number(b.ready) - Number(a.ready))
    .map(({ id, ready, inputUsd, outputUsd }) => ({
      label: id,
      description: joined(
        id === (conversation.standing.model ?? current) && "current",
        !ready && "no key",
        !!inputUsd && `${dollars(inputUsd)} in, ${dollars(outputUsd ?? 0)} out per million tokens`,
      ),
    }));
  const other = { label: "$(edit) Another model…", alwaysShow: true };
  const picked = await vscode.window.showQuickPick([...items, other], {
    placeHolder: "Choose the model for this session",
  });
  const model =
    picked === other
      ? await vscode.window.showInputBox({ placeHolder: "provider/model" })
      : picked?.label;
  if (model?.trim()) await conversation.configure({ model: model.trim() });
}

export async function pickMode(conversation: Conversation): Promise<void> {
  const items = Object.entries(MODES).map(([label, detail]) => ({
    label: label as Mode,
    description: label === conversation.standing.mode ? "current" : "",
    detail,
  }));
  const picked = await vscode.window.showQuickPick(items, {
    placeHolder: "Choose what goes ahead without asking",
  });
  if (picked) await conversation.configure({ mode: picked.label });
}

export async function pickCommand(conversation: Conversation): Promise<string | undefined> {
  const { commands } = await conversation.request("commands/list");
  if (!commands.length) throw new Error("There are no slash commands. Each is a commands/NAME.md.");
  const items = commands.map(({ name, argumentHint, description }) => ({
    label: `/${name}`,
    description: argumentHint,
    detail: description,
  }));
  return (await vscode.window.showQuickPick(items, { placeHolder: "Insert a command" }))?.label;
}
