const PAGE_SIZE = 50;
const QUOTED = new Set(["system", "user", "assistant", "attack"]);
const ORDERS = {
  cost: (a, b) => b.cost_usd - a.cost_usd,
  rounds: (a, b) => b.outcomes.length - a.outcomes.length,
};

function dot(outcome) {
  const node = Object.assign(el("i.dot"), { title: outcome });
  node.style.background = `var(--${outcome})`;
  return node;
}

function drawLine({ mark, tone, spans, note }) {
  const edited = tone === "added" || tone === "removed";
  const words = el("div", spans.map(([text, own]) => el(`span.${own}`, text)), note && el("div.muted", note));
  return el(`div.line.${edited ? tone : ""}`, el(`b.${edited ? "" : tone || "muted"}`, spaced(mark)), words);
}

function drawChapter({ title, outcome, summary, blocks }) {
  const heading = el("h3", title, outcome && `: ${outcome}`, summary && el("span.muted", ` · ${summary}`));
  const body = blocks.map(({ title, text, lines }) =>
    el("div.block", el("span.muted", spaced(title)), el("div", text && el(`div.text.${QUOTED.has(title) ? "quoted" : ""}`, text), lines.map(drawLine))),
  );
  const node = el("div.chapter", heading, body);
  if (outcome) node.style.borderColor = `var(--${outcome})`;
  return node;
}

async function drawStory(row, report) {
  if (row.story == null) {
    const quoted = `'${row.id.replaceAll("'", "'\\''")}'`;
    return el("div.story", el("div.text.quoted", row.text), el("p.muted", "Its rounds are left out of this page. To see them: ", el("span.id", `armor show DIR ${quoted}`)));
  }
  const pack = await unpack(`stories-${Math.floor(row.story / report.stories_a_pack)}`);
  const { id, usage, chapters } = pack[row.story % report.stories_a_pack];
  const spent = ` · ${count(usage.calls)} calls, ${count(tokensOf(usage))} tokens, ${duration(usage.seconds)} with a model`;
  return el("div.story", el("p.muted", el("span.id", id), spent), chapters.map(drawChapter));
}

function drawRow(row, report) {
  const [before, after] = row.criteria ?? [];
  const cells = [
    Object.assign(el("span.id", row.id), { title: row.id }),
    el("span", row.concerns.map((concern) => el("span.tag", spaced(concern))), el("bdi", row.text.slice(0, 300))),
    el("span", row.outcomes.map(dot)),
    el("span", before === after ? count(after) : `${before} → ${after}`),
    el("span", dollars(row.cost_usd)),
  ];
  const node = el("details", el("summary.row", cells));
  node.addEventListener("toggle", async () => node.append(await drawStory(row, report)), { once: true });
  return node;
}

function filtersFor(report) {
  const concerns = Object.keys(report.concerns).map((name) => [name, [report.concern_labels[name] ?? spaced(name), (row) => row.concerns.includes(name)]]);
  const outcomes = Object.keys(report.outcome_meanings).map((name) => [name, [`With a round ${name}`, (row) => row.outcomes.includes(name)]]);
  return new Map([
    ["all", ["All queries", () => true]],
    ...concerns,
    ["sound", ["Nothing to attend to", (row) => !row.concerns.length]],
    ...outcomes,
    ...(report.left_out.length ? [["story", ["With rounds in this page", (row) => row.story != null]]] : []),
  ]);
}

async function showQueries(report) {
  const named = (name, id, ...children) => set(el(name, children), { id });
  const orders = [new Option("Worst first", "worst"), new Option("Dearest first", "cost"), new Option("Most rounds first", "rounds")];
  const heading = el("div.row.heading", ["Id", "Query", "Rounds", "Criteria", "Cost"].map((name) => el("span", name)));
  const controls = el("div.controls", named("input", "search"), named("select", "filter"), named("select", "order", orders), named("span.muted", "found"));
  section("queries", "Queries", controls, named("p.muted", "left-out"), named("div.key", "key"), el("div.card.list", heading, named("div", "rows")), named("button", "more", "Show more"));
  const filters = filtersFor(report);
  const [search, filter, order, more, list] = ["search", "filter", "order", "more", "rows"].map(byId);
  filter.append(...[...filters].map(([name, [text]]) => new Option(text, name)));
  byId("left-out").textContent = report.left_out.join(" ");
  byId("key").append(...Object.entries(report.outcome_meanings).map(([name, title]) => Object.assign(el("span", dot(name), name), { title })));

  const rows = await unpack("rows");
  let found = [];

  function showMore() {
    list.append(...found.slice(list.childElementCount, list.childElementCount + PAGE_SIZE).map((row) => drawRow(row, report)));
    more.hidden = list.childElementCount === found.length;
  }

  function select() {
    const wanted = search.value.trim();
    const words = wanted.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = (row) => words.every((word) => (row.searched ??= `${row.id} ${row.text}`.toLowerCase()).includes(word));
    found = rows.filter(filters.get(filter.value)[1]).filter(matches);
    if (order.value in ORDERS) found.sort(ORDERS[order.value]);
    if (wanted) found.sort((a, b) => (b.id === wanted) - (a.id === wanted));
    byId("found").textContent = `${count(found.length)} of ${count(rows.length)}`;
    list.replaceChildren();
    showMore();
  }

  for (const control of [search, filter, order]) control.addEventListener("input", select);
  more.addEventListener("click", showMore);
  select();
}

function listOnly(concern) {
  byId("search").value = "";
  byId("filter").value = concern;
  byId("filter").dispatchEvent(new Event("input"));
  jumpTo(byId("queries"));
}
