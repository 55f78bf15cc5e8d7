// A table with a filter and pages.

import { h } from "./dom.js";
import { keyOf } from "./informer.js";
import { Pager, card, quiet } from "./widgets.js";

export class Table {
  #words = [];

  /** `columns` maps each title to its cell, and `textOf` gives what the filter searches. */
  constructor({ noun, columns, textOf, redraw, rows = 50 }) {
    Object.assign(this, { noun, columns: Object.entries(columns), textOf, redraw });
    this.pager = new Pager(rows, redraw);
  }

  render(title, items, whenEmpty, ...controls) {
    const matching = this.#words.length ? items.filter((item) => this.#matches(item)) : items;
    const [shown, pages] = this.pager.cut(matching, this.noun);
    const cell =
      (item) =>
      ([name, show]) =>
        h("td", { "data-title": name }, show(item));
    const row = (item) => h("tr", { key: keyOf(item) }, this.columns.map(cell(item)));
    const titles = this.columns.map(([name]) => h("th", { scope: "col" }, name));
    const table = h(
      "table",
      { class: this.noun },
      h("thead", null, h("tr", null, titles)),
      h("tbody", null, shown.map(row)),
    );
    const nothing = quiet(items.length ? `No ${this.noun} match the filter.` : whenEmpty);
    const tools = h("div.tools", null, controls, this.#filter());
    return card(title, tools, shown.length ? table : nothing, pages);
  }

  #matches(item) {
    const text = this.textOf(item).join(" ").toLowerCase();
    return this.#words.every((word) => text.includes(word));
  }

  #filter() {
    const oninput = ({ target }) => {
      this.#words = target.value.toLowerCase().split(/\s+/).filter(Boolean);
      this.pager.page = 0;
      this.redraw();
    };
    const label = `Filter ${this.noun}`;
    return h("input", {
      type: "search",
      "aria-label": label,
      placeholder: `${label}  ( / )`,
      oninput,
    });
  }
}

export function labelText({ metadata }) {
  return Object.entries(metadata.labels).map(([key, value]) => `${key}=${value}`);
}
