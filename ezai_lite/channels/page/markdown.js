// Markdown as models write it: headings, lists, quotes, tables, code, emphasis and links.
//
// The text may come from anywhere. Raw HTML stays text, an image becomes a link so that nothing is fetched, and a
// link leads only to http, https or mailto. Nesting is limited and no search is repeated, so time grows with length.
import { h } from "./dom.js";

const MAX_NESTING = 10;
const MAX_TABLE_COLUMNS = 50;
const MAX_MARKDOWN_CHARS = 200_000; // what follows is shown as it was written
const MAX_LINK_CHARS = 2000;

const FENCE = /^( *)(`{3,}(?!.*`)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)])(?: {1,4}|$)/;
const TOKEN = /\\[!-/:-@[-`{-~]|`+|\*+|_+|~~|!?\[|\]\(|\]|<(?:https?:\/\/|mailto:)[^\s<>]+>|https?:\/\/[^\s<>`[\]]+/g;
const DESTINATION = /^ ?<?((?:[^\s()<>]|\([^\s()]*\))+)>?(?: "[^"]*")? ?\)/;
const WORD = /[\p{L}\p{N}]/u;

export function markdown(text) {
  const head = text.slice(0, MAX_MARKDOWN_CHARS).replace(/[\u202a-\u202e]/g, ""); // these can reverse what is read
  const lines = head.split(/\r\n|[\n\r\u2028\u2029]/).map((line) => line.replace(/^\t+/, (tabs) => "    ".repeat(tabs.length)));
  const rest = text.slice(MAX_MARKDOWN_CHARS);
  return [...blocks(lines, 0), rest && h("p", rest)];
}

// A link that shows where it leads when pointed at, or just its label if it is not safe to follow.
export function safeLink(address, label) {
  let url;
  try {
    url = new URL(address);
  } catch {
    return label;
  }
  if (!["http:", "https:", "mailto:"].includes(url.protocol) || url.username || url.password) return label;
  return h("a", { href: url.href, title: url.href, target: "_blank", rel: "noopener noreferrer" }, label);
}

// Blocks. Each reader gets the lines and a position, and gives a view and the next position if the block is its own.

const READERS = [readFence, readHeading, readRule, readQuote, readList, readTable];

function blocks(lines, depth) {
  if (depth > MAX_NESTING) return [h("p", lines.join("\n"))];
  const views = [];
  let paragraph = [];
  const endParagraph = () => {
    if (paragraph.length) views.push(textBlock("p", paragraph.join("\n")));
    paragraph = [];
  };
  for (let at = 0; at < lines.length; ) {
    let found;
    for (const read of READERS) found ||= read(lines, at, depth);
    if (found) {
      endParagraph();
      views.push(found.view);
      at = found.next;
    } else {
      const line = lines[at++].trim();
      if (line) paragraph.push(line);
      else endParagraph();
    }
  }
  endParagraph();
  return views;
}

const indentOf = (line) => line.length - line.trimStart().length;
const outdent = (line, width) => line.slice(Math.min(width, indentOf(line)));

function endOf(lines, at, belongs) {
  while (at < lines.length && belongs(lines[at])) at++;
  return at;
}

// By most words, not by the first: an Arabic sentence may begin with an order's id.
export function directionOf(text) {
  const words = text.slice(0, 1000).match(/\p{L}{2,}/gu) ?? [];
  const leftward = words.filter((word) => /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/.test(word));
  return 2 * leftward.length >= words.length && leftward.length ? "rtl" : "ltr";
}

const textBlock = (tag, text, properties = {}) => h(tag, { dir: directionOf(text), ...properties }, inline(text));

function readFence(lines, at) {
  const [, indent, fence] = (lines[at].length < MAX_LINK_CHARS && FENCE.exec(lines[at])) || [];
  if (!fence) return null;
  const closes = (line) => line.trim().startsWith(fence) && !line.replaceAll(fence[0], "").trim();
  const end = endOf(lines, at + 1, (line) => !closes(line)); // one that is still being written has no end yet
  const code = lines.slice(at + 1, end).map((line) => outdent(line, indent.length));
  const language = lines[at].slice(indent.length + fence.length).trim();
  return { view: h("pre", { dir: "ltr" }, language && h("small", language), h("code", code.join("\n"))), next: end + 1 };
}

function readHeading(lines, at) {
  const [, marks, text] = HEADING.exec(lines[at]) ?? [];
  // The page's own headings take the first two levels.
  return marks && { view: textBlock(`h${Math.min(6, marks.length + 2)}`, text.replace(/ #{1,6} ?$/, "")), next: at + 1 };
}

function readRule(lines, at) {
  return /^(-{3,}|\*{3,}|_{3,})$/.test(lines[at].replaceAll(" ", "")) && { view: h("hr"), next: at + 1 };
}

function readQuote(lines, at, depth) {
  const next = endOf(lines, at, (line) => QUOTE.test(line));
  if (next === at) return null;
  const inner = lines.slice(at, next).map((line) => line.replace(QUOTE, ""));
  return { view: h("blockquote", { dir: directionOf(inner.join(" ")) }, blocks(inner, depth + 1)), next };
}

function readList(lines, at, depth) {
  const first = ITEM.exec(lines[at]);
  if (!first) return null;
  const isNumbered = (item) => item[2].length > 1;
  const items = [];
  let next = at;
  for (let item = first; item && isNumbered(item) === isNumbered(first); item = ITEM.exec(lines[next] ?? "")) {
    // Models indent by two whatever the marker's width, so anything that is indented further belongs to the item.
    const end = endOf(lines, next + 1, (line) => !line.trim() || indentOf(line) > item[1].length + 1);
    const text = lines[next].slice(item[0].length).replace(/^\[ \] /, "☐ ").replace(/^\[x\] /i, "☑ ");
    const below = lines.slice(next + 1, end).map((line) => outdent(line, item[0].length));
    items.push(h("li", blocks([text, ...below], depth + 1)));
    next = end;
  }
  const dir = directionOf(lines.slice(at, next).join(" "));
  return { view: isNumbered(first) ? h("ol", { dir, start: parseInt(first[2]) }, items) : h("ul", { dir }, items), next };
}

function cellsOf(line) {
  const row = line.trim().replace(/^\|/, "").replace(/(?<!\\)\|$/, "");
  return row.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

function readTable(lines, at) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("-")) return null;
  const [names, rules] = [cellsOf(lines[at]), cellsOf(lines[at + 1])];
  if (names.length !== rules.length || names.length > MAX_TABLE_COLUMNS) return null;
  if (!rules.every((rule) => /^:?-+:?$/.test(rule))) return null;
  const sides = rules.map((rule) => (rule.endsWith(":") ? (rule.startsWith(":") ? "center" : "end") : "start"));
  const row = (tag, cells) => h("tr", cells.map((cell, column) => h(`${tag}.${sides[column] ?? "start"}`, textBlock("bdi", cell))));
  const next = endOf(lines, at + 2, (line) => line.includes("|"));
  const body = lines.slice(at + 2, next).map((line) => row("td", cellsOf(line)));
  const table = h("table", h("thead", row("th", names)), h("tbody", body));
  return { view: h("div.table", { dir: directionOf(lines[at]), tabIndex: 0 }, table), next };
}

// Within a block, in one pass. A mark that may open something stays as text until a later one closes it.

function inline(text) {
  const line = new Line(text);
  const tokens = new RegExp(TOKEN);
  let at = 0;
  for (let token; (token = tokens.exec(text)); ) {
    line.parts.push(text.slice(at, token.index));
    at = tokens.lastIndex = line.take(token[0], token.index);
  }
  return [...line.parts, text.slice(at)];
}

class Line {
  parts = [];
  #text;
  #open = []; // each is a mark, and its place in `parts`
  #ticks = new Map(); // for each length, where the runs of so many backticks begin, last first

  constructor(text) {
    this.#text = text;
    for (const run of [...text.matchAll(/`+/g)].reverse()) {
      if (!this.#ticks.has(run[0])) this.#ticks.set(run[0], []);
      this.#ticks.get(run[0]).push(run.index);
    }
  }

  // Add the token at `start`, and give the position to go on from.
  take(token, start) {
    const end = start + token.length;
    if (token[0] === "`") return this.#code(token, end);
    if (token[0] === "]") return this.#link(token, end);
    if (token[0] === "h") return start + this.#bareAddress(token);
    if (token[0] === "\\") this.parts.push(token[1]);
    else if (token[0] === "<") this.#address(token.slice(1, -1));
    else if (token.endsWith("[")) this.#opens(token);
    else this.#emphasis(token, this.#text[start - 1] ?? " ", this.#text[end] ?? " ");
    return end;
  }

  #opens(mark) {
    if (this.#open.length === MAX_NESTING) this.#open.shift();
    this.#open.push({ mark, place: this.parts.push(mark) - 1 });
  }

  // Take out what has come since the open mark at `index`.
  #closes(index) {
    const [{ place }] = this.#open.splice(index);
    return this.parts.splice(place).slice(1);
  }

  #code(ticks, end) {
    const runs = this.#ticks.get(ticks) ?? [];
    while (runs.at(-1) < end) runs.pop();
    if (!runs.length) {
      this.parts.push(ticks);
      return end;
    }
    const code = this.#text.slice(end, runs.at(-1));
    this.parts.push(h("code", { dir: "ltr" }, code.trim() || code));
    return runs.at(-1) + ticks.length;
  }

  #link(token, end) {
    const index = this.#open.findLastIndex(({ mark }) => mark.endsWith("["));
    const target = index >= 0 && token === "](" && DESTINATION.exec(this.#text.slice(end, end + MAX_LINK_CHARS));
    if (!target) {
      if (index >= 0) this.#open.splice(index, 1);
      this.parts.push(token);
      return end;
    }
    const isImage = this.#open[index].mark === "![";
    const label = this.#closes(index).filter(Boolean);
    this.#open = this.#open.filter(({ mark }) => !mark.endsWith("[")); // links do not nest
    this.parts.push(safeLink(target[1], isImage ? ["[image: ", label, "]"] : label.length ? label : target[1]));
    return end + target[0].length;
  }

  #address(address) {
    const isLabel = this.#open.some(({ mark }) => mark.endsWith("["));
    this.parts.push(h("bdi", isLabel ? address : safeLink(address, address)));
  }

  // Punctuation after an address belongs to the sentence. Gives how much of the token was the address.
  #bareAddress(token) {
    let length = token.length;
    const trailing = token.includes("(") ? `.,;:!?*_~'"،` : `.,;:!?*_~'"،)`;
    while (trailing.includes(token[length - 1])) length--;
    this.#address(token.slice(0, length));
    return length;
  }

  #emphasis(run, before, after) {
    const isInWord = (side) => run[0] === "_" && WORD.test(side); // as in snake_case
    let left = run;
    while (left && before.trim() && !isInWord(after)) {
      const index = this.#open.findLastIndex(({ mark }) => mark[0] === run[0]);
      if (index < 0) break;
      const { mark } = this.#open[index];
      const used = Math.min(2, mark.length, left.length);
      const inner = this.#closes(index);
      if (mark.length > used) this.#opens(mark.slice(used));
      this.parts.push(h(run[0] === "~" ? "del" : ["em", "strong"][used - 1], inner));
      left = left.slice(used);
    }
    if (left && left.length <= 3 && after.trim() && !isInWord(before)) this.#opens(left);
    else this.parts.push(left);
  }
}
