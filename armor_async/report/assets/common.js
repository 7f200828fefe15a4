"use strict";

const byId = (id) => document.getElementById(id);

// The only way that anything enters the page. Strings become text nodes, never markup.
function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}

function unpack(name) {
  const binary = atob(byId(`data-${name}`).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function format(options) {
  const formatter = new Intl.NumberFormat("en-US", options);
  return (value) => (value == null ? "–" : formatter.format(value));
}

const count = format({ maximumFractionDigits: 0 });
const decimal = format({ minimumFractionDigits: 1, maximumFractionDigits: 1 });
const compact = format({ notation: "compact", maximumSignificantDigits: 3 });
const percent = format({ style: "percent", maximumSignificantDigits: 2 });
const cents = format({ style: "currency", currency: "USD" });
const fractionsOfCents = format({ style: "currency", currency: "USD", minimumFractionDigits: 4 });
const dollars = (amount) => (amount > 0 && amount < 1 ? fractionsOfCents : cents)(amount);
const spaced = (name) => name.replaceAll("_", " ");
const tokensOf = (use) => use.input_tokens + use.output_tokens;
const tally = (counts) => Object.entries(counts).map(([name, n]) => `${spaced(name)} ${count(n)}`).join(", ");
const timeUnit = (seconds) => (seconds >= 7200 ? [3600, "h"] : seconds >= 120 ? [60, "min"] : [1, "s"]);

function duration(seconds) {
  const [size, unit] = timeUnit(seconds);
  return `${decimal(seconds / size)} ${unit}`;
}

function table(header, rows) {
  const line = (cell) => (values) => el("tr", values.map((value) => el(cell, value)));
  return rows.length ? el("div.card.tabular", el("table", line("th")(header), rows.map(line("td")))) : null;
}

function fill(sectionId, ...children) {
  const section = byId(sectionId);
  section.append(el("div", ...children));
  section.hidden = false;
  byId("contents").append(Object.assign(el("a", section.firstElementChild.textContent), { href: `#${sectionId}` }));
}
