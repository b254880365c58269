/** One tool call: a line that unfolds to its output. */

import type { EventOf, FileChange } from "../protocol";
import { blockText } from "../words";
import { button, element, undisguised } from "./dom";

const MAX_OUTPUT = 20_000;
const COLOURS = /\x1b\[[0-9;]{0,40}[mK]/g;

export class Call {
  readonly root: HTMLDetailsElement;
  private readonly body = element("pre");
  private readonly summary: HTMLElement;
  private readonly change?: FileChange;
  private output = "";

  constructor(started: EventOf<"tool/started">) {
    const title = `${started.origin === "verify" ? "Check: " : ""}${started.title || started.name}`;
    this.summary = element("summary", "", element("span", "title", undisguised(title)));
    this.summary.title = undisguised(title);
    this.root = element("details", "call running", this.summary, element("div", "end", this.body));
    const { path, old, new: text } = started.arguments;
    if (started.name === "edit") {
      this.change = { path: String(path), oldText: String(old), newText: String(text) };
    }
  }

  /** Shown by the next `draw`. */
  add(delta: string): void {
    this.root.open ||= !this.output;
    this.output += delta;
  }

  end({ content, isError }: EventOf<"tool/ended">["result"]): void {
    this.output = content.map(blockText).join("\n");
    this.root.className = isError ? "call failed" : "call done";
    this.root.open = isError;
    if (this.change && !isError) {
      this.summary.append(button("Diff", "link", { type: "diff", change: this.change }));
    }
  }

  draw(): void {
    if (this.output.length > MAX_OUTPUT) this.output = `…${this.output.slice(1 - MAX_OUTPUT)}`;
    this.body.textContent = this.output.replace(COLOURS, "");
  }
}
