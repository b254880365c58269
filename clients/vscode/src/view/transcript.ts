/** Turns a session's events into the chat's page. */

import type { EventOf, Outcome, Prompt, SessionEvent } from "../protocol";
import { blocksOf, blockText, count, outcomeText } from "../words";
import { Call } from "./call";
import { button, element } from "./dom";
import { Markdown } from "./markdown";

const MAX_FILES = 20;

type Part = EventOf<"message/update" | "message/replaced">;

function keyOf({ runId, index, kind }: Part): string {
  return `${runId} ${index} ${kind}`;
}

export class Transcript {
  readonly root = element("div", "transcript");
  private readonly runs = new Map<string, HTMLElement>();
  private readonly messages = new Map<string, Markdown>();
  private readonly calls = new Map<string, Call>();
  private readonly stale = new Set<Markdown | Call>();
  private download?: HTMLElement;

  see(event: SessionEvent): void {
    const place = this.runs.get(event.runId ?? "") ?? this.root;
    switch (event.method) {
      case "run/started": {
        const run = element("section", "run", promptBox(event.prompt));
        this.runs.set(event.runId, this.root.appendChild(run));
        break;
      }
      case "run/steered":
        place.append(promptBox(event.prompt));
        break;
      case "message/update":
        this.message(place, event).add(event.delta);
        break;
      case "message/replaced":
        this.message(place, event).replace(event.text);
        break;
      case "tool/started": {
        const call = new Call(event);
        this.calls.set(event.callId, call);
        place.append(call.root);
        break;
      }
      case "tool/output":
        this.call(event.callId)?.add(event.delta);
        break;
      case "tool/ended":
        this.call(event.callId)?.end(event.result);
        this.calls.delete(event.callId);
        break;
      case "run/ended":
        place.append(outcomeBox(event.outcome));
        break;
      case "session/notice":
        this.notice(place, event);
        break;
      case "session/rewound":
        this.rewind(event);
        break;
    }
  }

  /** Once after a batch of events. */
  draw(): void {
    for (const part of this.stale) part.draw();
    this.stale.clear();
  }

  private message(place: HTMLElement, part: Part): Markdown {
    let message = this.messages.get(keyOf(part));
    if (!message) {
      this.messages.set(keyOf(part), (message = new Markdown()));
      const summary = element("summary", "", "Reasoning");
      const { root } = message;
      place.append(
        part.kind === "text" ? root : element("details", "reasoning dim", summary, root),
      );
    }
    this.stale.add(message);
    return message;
  }

  private call(id: string): Call | undefined {
    const call = this.calls.get(id);
    if (call) this.stale.add(call);
    return call;
  }

  private notice(place: HTMLElement, { level, message }: EventOf<"session/notice">): void {
    const line = place.appendChild(element("p", `note ${level}`, message));
    if (message.startsWith("Downloading ")) {
      this.download?.remove();
      this.download = line;
    }
  }

  private rewind({ runId, restored }: EventOf<"session/rewound">): void {
    const ids = [...this.runs.keys()];
    // A run that is not on the page came before all that are.
    for (const id of ids.slice(Math.max(ids.indexOf(runId), 0))) {
      this.runs.get(id)?.remove();
      this.runs.delete(id);
    }
    this.root.append(element("div", "outcome note", "Undone.", files("Restored", restored)));
  }
}

export function promptBox(prompt: Prompt): HTMLElement {
  const parts = blocksOf(prompt).map((block) =>
    element("div", block.type === "text" ? "" : "chip", blockText(block)),
  );
  return element("div", "prompt", ...parts);
}

function outcomeBox(outcome: Outcome): HTMLElement {
  const { status, message, suggestedAction, changedFiles } = outcome;
  const level = { success: "info", cancelled: "info", failed: "error" }[status] ?? "warning";
  return element(
    "div",
    `outcome note ${level}`,
    ...[message, suggestedAction].map((text) => !!text && element("div", "", text)),
    files("Changed", changedFiles),
    element("div", "", outcomeText(outcome)),
  );
}

function files(verb: string, paths: string[]): HTMLElement | false {
  const links = paths
    .slice(0, MAX_FILES)
    .map((path) => button(path, "link", { type: "open", path }));
  const more = paths.length > MAX_FILES && `and ${count(paths.length - MAX_FILES, "other")}`;
  return paths.length > 0 && element("div", "row", verb, ...links, more);
}
