/** Shows proposed and past changes in VS Code's own diff editor. */

import { basename } from "node:path";
import * as vscode from "vscode";
import type { FileChange, Question } from "./protocol";

const PROPOSAL = "treadle-proposal";
const EDIT = "treadle-edit";

/** The question whose diff this is. */
export function questionAt(uri: unknown): string | undefined {
  return uri instanceof vscode.Uri && uri.scheme === PROPOSAL ? uri.query : undefined;
}

export class Diffs implements vscode.Disposable {
  private readonly texts = new Map<string, string>();
  private shown?: string;
  private edits = 0;
  private readonly registered = vscode.Disposable.from(
    ...[PROPOSAL, EDIT].map((scheme) =>
      vscode.workspace.registerTextDocumentContentProvider(scheme, {
        provideTextDocumentContent: (uri) => this.texts.get(uri.toString()) ?? "",
      }),
    ),
  );

  /** Open the first question's diff, once, and close those of questions that are over. */
  async follow(questions: Question[]): Promise<void> {
    const [first] = questions;
    if (first?.permissionId === this.shown) return;
    this.shown = first?.permissionId;
    if (first) await this.propose(first);
    await this.closeAnswered();
  }

  async propose({ permissionId, changes = [] }: Question): Promise<void> {
    for (const change of changes) await this.show(PROPOSAL, permissionId, change, "proposed");
  }

  showEdit(change: FileChange): Promise<void> {
    return this.show(EDIT, `${Date.now()}-${this.edits++}`, change, "edit");
  }

  dispose(): void {
    this.registered.dispose();
  }

  private async show(scheme: string, id: string, change: FileChange, what: string): Promise<void> {
    const sides = Object.entries({ old: change.oldText ?? "", new: change.newText }).map(
      ([fragment, text]) => {
        const uri = vscode.Uri.file(change.path).with({ scheme, query: id, fragment });
        this.texts.set(uri.toString(), text);
        return uri;
      },
    );
    const title = `${basename(change.path)} (${what})`;
    const options = { preserveFocus: true, preview: false };
    await vscode.commands.executeCommand("vscode.diff", ...sides, title, options);
  }

  private async closeAnswered(): Promise<void> {
    const over = (uri: vscode.Uri) => uri.scheme === PROPOSAL && uri.query !== this.shown;
    for (const uri of this.texts.keys()) if (over(vscode.Uri.parse(uri))) this.texts.delete(uri);
    const tabs = vscode.window.tabGroups.all
      .flatMap((group) => group.tabs)
      .filter(({ input }) => input instanceof vscode.TabInputTextDiff && over(input.modified));
    await vscode.window.tabGroups.close(tabs, true);
  }
}
