/** Where a prompt is written. The draft survives a reload of the window. */

import type { Standing } from "../messages";
import type { Block } from "../protocol";
import { blockText } from "../words";
import { button, element, fill, host } from "./dom";

export class Composer {
  readonly root: HTMLElement;
  private readonly input = element("textarea");
  private readonly chips = element("div", "row");
  private readonly model = button("", "link", { type: "button", name: "pickModel" });
  private readonly mode = button("", "link", { type: "button", name: "pickMode" });
  private readonly stop = button("Stop", "secondary", { type: "button", name: "cancel" });
  private readonly submit = button("Send", "", () => this.send());
  private attached: Block[] = [];

  constructor(private readonly onSend: () => void) {
    const { input, chips, model, mode, stop, submit } = this;
    const bar = element("div", "row bar", model, mode, element("span", "gap"), stop, submit);
    this.root = element("div", "composer", chips, input, bar);
    model.title = "Choose the model";
    mode.title = "Choose what goes ahead without asking";
    input.ariaLabel = "Prompt";
    input.oninput = () => this.save();
    input.onkeydown = (event) => {
      if (event.isComposing) return;
      if (event.key === "Escape" && !stop.hidden) stop.click();
      if (event.key === "Enter" && !event.shiftKey) {
        event.preventDefault();
        this.send();
      }
    };
    this.add((host.getState() as Block[] | undefined) ?? []);
  }

  show({ model, mode, running }: Standing): void {
    this.model.textContent = model ?? "Model";
    this.mode.textContent = mode ?? "Mode";
    this.stop.hidden = !running;
    this.submit.textContent = running ? "Steer" : "Send";
    this.input.placeholder = running ? "Steer the run, or press Escape to stop it" : "Ask treadle";
  }

  /** Text goes before whatever has been typed since. */
  add(blocks: Block[]): void {
    const texts = blocks.filter((block) => block.type === "text").map(blockText);
    this.input.value = [...texts, this.input.value].filter(Boolean).join("\n");
    this.attach([...this.attached, ...blocks.filter((block) => block.type !== "text")]);
  }

  focus(): void {
    this.input.focus();
  }

  private attach(blocks: Block[]): void {
    this.attached = blocks;
    const chips = blocks.map((block) => {
      const remove = () => this.attach(blocks.filter((other) => other !== block));
      return Object.assign(button(`${blockText(block)} ×`, "chip", remove), { title: "Remove" });
    });
    fill(this.chips, ...chips);
    this.save();
  }

  private get blocks(): Block[] {
    const text = this.input.value;
    return text.trim() ? [{ type: "text", text }, ...this.attached] : this.attached;
  }

  private save(): void {
    host.setState(this.blocks);
  }

  private send(): void {
    if (!this.blocks.length) return;
    host.postMessage({
      type: "send",
      prompt: this.attached.length ? this.blocks : this.input.value,
    });
    this.input.value = "";
    this.attach([]);
    this.onSend();
  }
}
