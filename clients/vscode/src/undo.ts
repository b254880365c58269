/** Undoes the last run, once the person has seen which files that touches. */

import * as vscode from "vscode";
import type { Conversation } from "./conversation";

const LISTED_FILES = 15;

/** Gives a note for the person, if there is one. */
export async function undo(conversation: Conversation): Promise<string | undefined> {
  const { session } = conversation;
  if (!session) throw new Error("There is no run to undo.");
  // Named, so that a run that ends while the dialog is open is not mistaken for this one.
  const run = { sessionId: session.id, runId: session.runs.at(-1) };
  const { restored, conflicts } = await conversation.request("session/rewind", {
    ...run,
    dryRun: true,
  });
  const force = conflicts.length > 0;
  const detail = [
    "It leaves the conversation.",
    ...listed("These files are put back", restored),
    ...listed("A command changed these files, or they were touched since", conflicts),
    ...(force ? ["What a command changed stays. A copy is kept of whatever is overwritten."] : []),
  ].join("\n\n");
  const action = force ? "Undo Anyway" : "Undo";
  if (
    !(await vscode.window.showWarningMessage("Undo the last run?", { modal: true, detail }, action))
  ) {
    return undefined;
  }
  const result = await conversation.request("session/rewind", { ...run, force });
  if (!result.done) throw new Error(`Nothing was undone: ${result.conflicts.join(", ")} changed.`);
  return force && result.kept ? `What was overwritten is kept in ${result.kept}` : undefined;
}

function listed(heading: string, files: string[]): string[] {
  const more = files.length > LISTED_FILES ? ` and ${files.length - LISTED_FILES} more` : "";
  return files.length ? [`${heading}: ${files.slice(0, LISTED_FILES).join(", ")}${more}.`] : [];
}
