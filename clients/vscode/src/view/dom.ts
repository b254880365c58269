/** Builds the page's elements. A string only ever becomes a text node: nothing is parsed as HTML. */

import type { FromView } from "../messages";

declare function acquireVsCodeApi(): {
  postMessage(message: FromView): void;
  getState(): unknown;
  setState(state: unknown): void;
};

export const host = acquireVsCodeApi();

type Child = Node | string | false | undefined;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className = "",
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  if (className) made.className = className;
  fill(made, ...children);
  return made;
}

export function fill(parent: HTMLElement, ...children: Child[]): void {
  parent.replaceChildren(...children.filter((child) => child !== false && child !== undefined));
}

export function button(label: string, className: string, action: FromView | (() => void)) {
  const made = element("button", className, label);
  made.onclick = (event) => {
    event.preventDefault(); // inside a summary, it would fold the details too
    if (typeof action === "function") action();
    else host.postMessage(action);
  };
  return made;
}

/** With a visible stand-in for whatever would hide or reorder text that a person must judge. */
export function undisguised(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]|\p{Cf}/gu, (found) => {
    return `<U+${found.codePointAt(0)!.toString(16).toUpperCase().padStart(4, "0")}>`;
  });
}
