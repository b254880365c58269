/** Hosts the chat's web view, and carries messages to and from it. */

import * as vscode from "vscode";
import type { FromView, ToView } from "./messages";

export const CHAT = "treadle.chat";
const FRAME_MS = 16;

export class Panel implements vscode.WebviewViewProvider {
  /** Set once its page listens. */
  private view?: vscode.WebviewView;
  private outbox: ToView[] = [];
  private resting?: NodeJS.Timeout;

  constructor(
    private readonly root: vscode.Uri,
    private readonly receive: (message: FromView) => void,
  ) {}

  resolveWebviewView(view: vscode.WebviewView): void {
    const { webview } = view;
    const file = (path: string) => vscode.Uri.joinPath(this.root, path);
    webview.options = { enableScripts: true, localResourceRoots: [file("dist"), file("media")] };
    webview.onDidReceiveMessage((message: FromView) => {
      if (message.type === "ready") this.view = view;
      this.receive(message);
      this.flush();
    });
    view.onDidDispose(() => (this.view = undefined));
    const nonce = crypto.randomUUID();
    const policy = `default-src 'none'; style-src 'nonce-${nonce}'; script-src 'nonce-${nonce}'`;
    webview.html = `<!doctype html>
      <html lang="en">
        <meta charset="utf-8">
        <meta http-equiv="Content-Security-Policy" content="${policy}">
        <link rel="stylesheet" nonce="${nonce}" href="${webview.asWebviewUri(file("media/view.css"))}">
        <body><script nonce="${nonce}" src="${webview.asWebviewUri(file("dist/view.js"))}"></script>
      </html>`;
  }

  /** A page that is not there yet asks for a replay when it is, so events need not wait for it. */
  post(message: ToView): void {
    if (!this.view && message.type !== "draft" && message.type !== "focus") return;
    this.outbox.push(message);
    if (!this.resting) this.flush();
  }

  /** The first message goes at once, and a burst once a frame. */
  private flush(): void {
    clearTimeout(this.resting);
    this.resting = undefined;
    if (!this.view || !this.outbox.length) return;
    void this.view.webview.postMessage(this.outbox);
    this.outbox = [];
    this.resting = setTimeout(() => this.flush(), FRAME_MS);
  }
}
