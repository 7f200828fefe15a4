"use strict";

const byId = (id) => document.getElementById(id);

// The only way that anything enters the page. Strings become text nodes, never markup.
function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const set = Object.assign;
const button = (text, onclick) => set(el("button", text), { type: "button", onclick });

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

// As armor status writes it.
function duration(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const two = (amount) => String(amount).padStart(2, "0");
  return hours ? `${hours} h ${two(minutes)} min` : minutes ? `${minutes} min ${two(rest)} s` : `${seconds.toFixed(1)} s`;
}

// Wide tables scroll within their card, which the keyboard can reach.
function table(header, rows) {
  const line = (cell) => (values) => el("tr", values.map((value) => el(cell, value)));
  return rows.length ? set(el("div.card.tabular", el("table", line("th")(header), rows.map(line("td")))), { tabIndex: 0 }) : null;
}

const tile = (name, value, detail) => el("div.card", el("span.muted", name), el("strong", value), el("p.muted", detail));
const tiles = (...cards) => byId("main").append(el("div.tiles", cards));
const grid = (...cards) => el("div.grid", cards);

function section(id, title, ...children) {
  byId("main").append(set(el("section", el("h2", title), children), { id, tabIndex: -1 }));
  byId("contents").append(set(el("a", title), { href: `#${id}` }));
}

// Focus goes along, so that the next Tab starts from there.
function jumpTo(node) {
  node?.scrollIntoView();
  node?.focus({ preventScroll: true });
}

function save(name, text) {
  const href = URL.createObjectURL(new Blob([text]));
  set(el("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// `build` fills the page. Its sections did not exist when the browser looked for the address's.
async function start(build) {
  const { title, about, version, written_at: written } = await unpack("heading");
  document.title = `${title} · armor report`;
  byId("title").textContent = title;
  byId("about").textContent = about;
  byId("footer").textContent = `Written by armor-async ${version}, ${new Date(written * 1000).toLocaleString()}.`;
  await build();
  jumpTo(byId(location.hash.slice(1).split("?")[0]));
  dispatchEvent(new Event("built"));
  await drawCharts();
  document.body.dataset.state = "drawn";
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
}
