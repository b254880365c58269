/** Keeps the end of a growing page in view, until the reader scrolls back. */

import { element } from "./dom";

const NEAR_END_PX = 4;

export class Scroller {
  readonly root: HTMLElement;
  private top = 0;

  constructor(page: HTMLElement) {
    const root = (this.root = element("main", "following", page));
    root.onscroll = () => {
      const atEnd = root.scrollHeight - root.scrollTop - root.clientHeight < NEAR_END_PX;
      // Being short of the end is not enough: the page may have grown since it was last followed.
      if (atEnd || root.scrollTop < this.top) root.classList.toggle("following", atEnd);
      this.top = root.scrollTop;
    };
    // It is told once a frame, after layout, so measuring costs nothing more.
    const sizes = new ResizeObserver(() => root.classList.contains("following") && this.follow());
    sizes.observe(page);
    sizes.observe(root);
  }

  follow(): void {
    this.root.classList.add("following");
    this.root.scrollTop = this.root.scrollHeight;
    this.top = this.root.scrollTop;
  }
}
