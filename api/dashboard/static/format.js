// Numbers, times and other people's text, as they are shown.

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const cores = (value) => number(Math.round(value * 100) / 100);
export const byName = new Intl.Collator("en", { numeric: true }).compare;

export function size(bytes) {
  const units = ["", "Ki", "Mi", "Gi", "Ti"];
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${Math.round((bytes / 1024 ** power) * 10) / 10}${units[power]}`;
}

export function age(time, at = Date.now()) {
  const seconds = Math.max(0, Math.floor((new Date(at) - new Date(time)) / 1000));
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}

const TIME = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });

/** In the browser's time zone, with the day unless it is today. */
export function clock(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return today ? TIME.format(date) : `${DAY.format(date)} ${TIME.format(date)}`;
}

export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
}

/** A program's output without its colours, and with the characters that hide or reorder spelt out. */
export function printable(text) {
  const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text
    .replace(/\x1b\[[0-9;]*m|\r$/gm, "")
    .replace(/[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, escaped);
}
