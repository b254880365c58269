/** Shows proposed and past changes in VS Code's own diff editor. */

import { basename } from "node:path";
import * as vscode from "vscode";
import type { FileChange, Question } from "./protocol";

const PROPOSAL = "treadle-proposal";
const EDIT = "treadle-edit";
const SCHEMES = [PROPOSAL, EDIT];

/** The question whose diff this is. */
export function questionAt(uri: unknown): string | undefined {
  return uri instanceof vscode.Uri && uri.scheme === PROPOSAL ? uri.query : undefined;
}

export class Diffs implements vscode.Disposable {
  /** By URI. It holds one question's diffs and one edit's, and no other diff of ours stays open. */
  private readonly texts = new Map<string, string>();
  /** VS Code restores tabs after a reload, and must not take their empty texts for new ones. */
  private readonly epoch = Date.now();
  private asked?: string;
  private edits = 0;
  private readonly registered = vscode.Disposable.from(
    ...SCHEMES.map((scheme) =>
      vscode.workspace.registerTextDocumentContentProvider(scheme, {
        provideTextDocumentContent: (uri) => this.texts.get(uri.toString()) ?? "",
      }),
    ),
  );

  /** Show the first question's diff, once. */
  async follow([first]: Question[]): Promise<void> {
    if ((first?.permissionId ?? "") !== this.asked) await this.propose(first);
  }

  propose(question: Question | undefined): Promise<void> {
    this.asked = question?.permissionId ?? "";
    return this.show(PROPOSAL, this.asked, question?.changes ?? [], "proposed");
  }

  showEdit(change: FileChange): Promise<void> {
    return this.show(EDIT, String(this.edits++), [change], "edit");
  }

  dispose(): void {
    this.registered.dispose();
  }

  private async show(
    scheme: string,
    id: string,
    changes: FileChange[],
    what: string,
  ): Promise<void> {
    for (const uri of this.texts.keys()) if (uri.startsWith(`${scheme}:`)) this.texts.delete(uri);
    const opening = changes.map(({ path, oldText, newText }) => {
      const sides = [oldText ?? "", newText].map((text, side) => {
        const uri = vscode.Uri.file(path).with({
          scheme,
          query: id,
          fragment: `${this.epoch}-${side}`,
        });
        this.texts.set(uri.toString(), text);
        return uri;
      });
      const options = { preserveFocus: true, preview: false };
      return vscode.commands.executeCommand(
        "vscode.diff",
        ...sides,
        `${basename(path)} (${what})`,
        options,
      );
    });
    await Promise.all(opening);
    const over = (uri: vscode.Uri) =>
      SCHEMES.includes(uri.scheme) && !this.texts.has(uri.toString());
    const tabs = vscode.window.tabGroups.all
      .flatMap((group) => group.tabs)
      .filter(({ input }) => input instanceof vscode.TabInputTextDiff && over(input.modified));
    await vscode.window.tabGroups.close(tabs, true);
  }
}
