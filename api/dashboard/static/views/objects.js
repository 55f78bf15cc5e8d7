// The list of a kind that has no view of its own. The API says which columns it has.

import { age, printable } from "../format.js";
import { keyOf } from "../informer.js";
import { Table, labelText } from "../table.js";
import { heading, labels, objectLink, problem, qualified } from "../widgets.js";

export const titleOf = (plural) => plural.charAt(0).toUpperCase() + plural.slice(1).toLowerCase();

/** With `linked`, each object has a page. */
export function objectsView({ ask, poll, redraw }, { plural, columns }, linked) {
  const list = poll(() => ask(plural));
  const own = columns.filter((column) => !column.wide);
  const table = new Table({
    noun: plural,
    redraw,
    textOf: (each) => [keyOf(each), ...own.map((column) => cell(each, column)), ...labelText(each)],
    columns: {
      Name: (each) => (linked ? objectLink(plural, each) : qualified(each)),
      ...Object.fromEntries(own.map((c) => [titleOf(c.heading), (each) => cell(each, c)])),
      Labels: labels,
      Age: ({ metadata }) => metadata.createdAt && age(metadata.createdAt),
    },
  });
  const title = titleOf(plural);
  const empty = () => (list.value ? `There are no ${plural}.` : "Loading…");
  const render = () => [
    heading(null, title),
    problem(`The ${plural} cannot be listed, so what is shown may be old`, list.error),
    table.render(`All ${plural}`, list.value?.items ?? [], empty()),
  ];
  return { title, render };
}

/** The same text as `covey get` prints. */
function cell(object, column) {
  const value = column.path.split(".").reduce((data, step) => data?.[step], object);
  return printable(column.age && value ? age(value) : textOf(value));
}

function textOf(value) {
  if (value == null) return "";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.map(textOf).join(",");
  if (typeof value !== "object") return String(value);
  const pair = (key) => `${key}=${textOf(value[key])}`;
  return Object.keys(value).sort().map(pair).join(",");
}
