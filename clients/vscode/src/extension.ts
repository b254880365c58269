/** Wires the parts together, and gives each command and each of the chat's buttons its job. */

import { resolve } from "node:path";
import * as vscode from "vscode";
import { Conversation } from "./conversation";
import { Diffs, questionAt } from "./diffs";
import { checkHealth } from "./health";
import { Link } from "./link";
import type { FromView } from "./messages";
import { CHAT, Panel } from "./panel";
import { pickCommand, pickMode, pickModel, pickSession } from "./pickers";
import type { Block, Decision, Prompt } from "./protocol";
import { excerpt, quickFixes } from "./selection";
import { showStatus } from "./status";
import { undo } from "./undo";
import { reasonOf } from "./words";

const { executeCommand, registerCommand } = vscode.commands;

export function activate(context: vscode.ExtensionContext): void {
  const link = new Link();
  const conversation = new Conversation(link, context.workspaceState, report);
  const diffs = new Diffs();
  const panel = new Panel(context.extensionUri, (message) => receive(message).catch(report));
  const output = vscode.window.createOutputChannel("treadle");

  async function draft(...blocks: Block[]): Promise<void> {
    await executeCommand(`${CHAT}.focus`);
    panel.post({ type: "draft", blocks });
    panel.post({ type: "focus" });
  }

  /** From a diff's title bar it answers that diff's question, and otherwise the one on show. */
  async function answer(decision: Decision, uri: unknown): Promise<void> {
    const permissionId = questionAt(uri) ?? conversation.standing.questions[0]?.permissionId;
    if (permissionId) await conversation.request("permission/answer", { permissionId, decision });
  }

  const commands = {
    open: () => draft(),
    async send(prompt: Prompt) {
      await draft();
      await conversation.send(prompt);
    },
    async addSelection() {
      const editor = vscode.window.activeTextEditor;
      if (!editor) throw new Error("Open a file, and select the text to add.");
      const ranges = editor.selections.filter((range) => !range.isEmpty);
      const chosen = ranges.length ? ranges : [editor.selection];
      await draft(...chosen.map((range) => excerpt(editor.document, range)));
    },
    cancel: () => conversation.session && conversation.request("run/cancel"),
    async undo() {
      const note = await undo(conversation);
      if (note) void vscode.window.showInformationMessage(inert(note));
    },
    allow: (uri: unknown) => answer("allow-once", uri),
    deny: (uri: unknown) => answer("deny", uri),
    async newSession() {
      await conversation.open(undefined);
      await draft();
    },
    async pickSession() {
      if (await pickSession(link, conversation)) await draft();
    },
    pickModel: () => pickModel(conversation),
    pickMode: () => pickMode(conversation),
    async pickCommand() {
      const command = await pickCommand(conversation);
      if (command) await draft({ type: "text", text: `${command} ` });
    },
    reconnect: () => link.reconnect(),
    settings: () => executeCommand("workbench.action.openSettings", "treadle.path"),
    checkHealth: () => checkHealth(link, output),
    help: () =>
      executeCommand(
        "markdown.showPreview",
        vscode.Uri.joinPath(context.extensionUri, "dist/help.md"),
      ),
  };

  async function receive(message: FromView): Promise<unknown> {
    const { session } = conversation;
    switch (message.type) {
      case "ready":
      case "earlier":
        return conversation.replay(message.type === "earlier");
      case "send":
        return conversation.send(message.prompt);
      case "answer":
        return conversation.request("permission/answer", message.answer);
      case "proceed":
        return conversation.request("run/proceed", { seq: session?.gateSeq });
      case "review":
        return diffs.propose(session?.questions[0]);
      case "diff":
        return diffs.showEdit(message.change);
      case "open":
        return executeCommand(
          "vscode.open",
          vscode.Uri.file(resolve(session?.cwd ?? "", message.path)),
        );
      case "button":
        return commands[message.name]();
    }
  }

  context.subscriptions.push(
    link,
    diffs,
    output,
    showStatus(conversation),
    conversation.onUpdate((update) => {
      panel.post(update);
      if (update.type !== "standing") return;
      const { questions } = update.standing;
      void executeCommand("setContext", "treadle.asking", questions.length > 0);
      diffs.follow(questions).catch(report);
    }),
    vscode.window.registerWebviewViewProvider(CHAT, panel, {
      webviewOptions: { retainContextWhenHidden: true },
    }),
    vscode.languages.registerCodeActionsProvider({ scheme: "file" }, quickFixes, {
      providedCodeActionKinds: [vscode.CodeActionKind.QuickFix],
    }),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("treadle.path")) link.reconnect().catch(report);
    }),
    ...Object.entries(commands).map(([name, run]) =>
      registerCommand(`treadle.${name}`, async (argument) => {
        try {
          await run(argument);
        } catch (error) {
          report(error);
        }
      }),
    ),
  );
  link.connect().catch(report);
}

function report(error: unknown): void {
  void vscode.window.showErrorMessage(inert(`treadle: ${reasonOf(error)}`));
}

/** A notification makes `[text](command:…)` a link, and a model can choose a file's name. */
function inert(text: string): string {
  return text.replaceAll("](", "] (");
}
