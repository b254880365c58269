/** Draws Markdown as it streams, at a cost that does not grow with what came before. */

import MarkdownIt, { type Token } from "markdown-it";
import { element } from "./dom";

/** The most text that is parsed again for a delta. A longer block is cut, and goes on afresh. */
const MAX_TAIL = 8000;
/** The browser lays out only the sheets in view. */
const SHEET = 8000;

const parser = new MarkdownIt({ html: false });

export class Markdown {
  readonly root = element("div", "markdown");
  private sheet = this.root.appendChild(element("div", "sheet"));
  private filled = 0;
  /** The last blocks, whose meaning the next delta may still change, and their elements. */
  private tail = "";
  private drawn: ChildNode[] = [];
  private unread = "";

  /** Shown by the next `draw`. */
  add(delta: string): void {
    this.unread += delta;
  }

  replace(text: string): void {
    this.root.replaceChildren();
    this.turnSheet();
    this.tail = "";
    this.unread = text;
  }

  draw(): void {
    const text = this.unread.replaceAll("\r", "");
    this.unread = "";
    if (!text) return;
    for (const node of this.drawn) node.remove();
    for (let at = 0; at < text.length; at += MAX_TAIL / 2) {
      const [settled, tail] = split(this.tail + text.slice(at, at + MAX_TAIL / 2));
      this.tail = tail;
      this.sheet.append(render(settled));
      this.filled += settled.length;
      if (this.filled > SHEET) {
        this.sheet.classList.add("full");
        this.turnSheet();
      }
    }
    const tail = render(this.tail);
    this.drawn = [...tail.childNodes];
    this.sheet.append(tail);
  }

  private turnSheet(): void {
    this.sheet = this.root.appendChild(element("div", "sheet"));
    this.filled = 0;
  }
}

/** What is settled, and what is not. A half-written line may yet join the block before it. */
function split(text: string): [string, string] {
  const lines = text.split("\n");
  const at = (line: number): [string, string] => [
    lines.slice(0, line).join("\n"),
    lines.slice(line).join("\n"),
  ];
  const tokens = parser.parse(text, {});
  const starts = (level: number) => tokens.filter((token) => token.level === level && token.map);
  const blocks = starts(0);
  if (text.length <= MAX_TAIL) return at(blocks.at(-2)?.map?.[0] ?? 0);

  const last = blocks.at(-1);
  const start = last?.map?.[0] || starts(1).findLast(isItem)?.map?.[0];
  if (start) return at(start);
  const end = last?.map?.[1];
  if (end && end < lines.length - 1) return at(end);
  // One open block fills the tail. Its first lines are said again, so that the rest is of the same kind.
  const opening = { fence: 1, table_open: 2 }[last?.type ?? ""] ?? 0;
  const again = lines.slice(0, opening).map((line) => `${line.slice(0, MAX_TAIL / 8)}\n`);
  const breaks = [text.lastIndexOf("\n", text.length - 2), text.lastIndexOf(" ")];
  const cut = (breaks.find((index) => index > MAX_TAIL / 2) ?? lastCharacter(text) - 1) + 1;
  return [text.slice(0, cut), again.join("") + text.slice(cut)];
}

function isItem(token: Token): boolean {
  return token.type === "list_item_open";
}

function lastCharacter(text: string): number {
  return text.length - [...text.slice(-2)].at(-1)!.length;
}

function render(text: string): DocumentFragment {
  const fragment = new DocumentFragment();
  build(parser.parse(text, {}), fragment);
  return fragment;
}

/** Tags come from the parser's fixed set, and of the attributes only a web link's address. */
function build(tokens: Token[], root: ParentNode): void {
  const parents = [root];
  for (const token of tokens.filter(({ hidden }) => !hidden)) {
    const parent = parents.at(-1)!;
    if (token.nesting === 1) parents.push(parent.appendChild(opened(token)));
    else if (token.nesting === -1) parents.pop();
    else if (token.type === "inline") build(token.children ?? [], parent);
    else parent.append(leaf(token));
  }
}

function opened(token: Token): HTMLElement {
  if (token.tag === "a") return link(String(token.attrGet("href")));
  const made = document.createElement(token.tag);
  if (made instanceof HTMLOListElement) made.start = Number(token.attrGet("start") ?? 1);
  return made;
}

function leaf(token: Token): Node | string {
  switch (token.type) {
    case "fence":
    case "code_block":
      return element("pre", "", token.content);
    case "code_inline":
      return element("code", "", token.content);
    case "softbreak":
    case "hardbreak":
      return element("br");
    case "hr":
      return element("hr");
    case "image": // never loaded, as its address could carry the workspace's secrets away
      return link(String(token.attrGet("src")), `[image: ${token.content}]`);
    default:
      return token.content;
  }
}

function link(address: string, label?: string): HTMLElement {
  if (!/^https?:\/\//i.test(address)) return element("span", "", label);
  return Object.assign(element("a", "", label), { href: address, title: address });
}
