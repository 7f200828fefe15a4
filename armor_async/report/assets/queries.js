const QUOTED = new Set(["system", "user", "assistant", "attack"]);
const ORDERS = new Map([
  ["worst", ["Worst first", () => 0]],
  ["cost", ["Dearest first", (a, b) => b.cost_usd - a.cost_usd]],
  ["rounds", ["Most rounds first", (a, b) => b.outcomes.length - a.outcomes.length]],
]);

// A letter as well as a colour. Two outcomes start with an I.
function outcomeMark(outcome) {
  const node = set(el("b.mark", outcome === "inconclusive" ? "?" : outcome[0].toUpperCase()), { title: outcome, role: "img", ariaLabel: outcome });
  node.style.background = `color-mix(in srgb, var(--${outcome}) 70%, white)`;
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

function cellsOf(row) {
  const [before, after] = row.criteria ?? [];
  return [
    set(el("span.id", row.id), { title: row.id }),
    el("span", el("bdi.opening", row.text), row.concerns.map((concern) => el("span.tag", spaced(concern)))),
    el("span", row.outcomes.map(outcomeMark)),
    el("span", before === after ? count(after) : `${before} → ${after}`),
    el("span", dollars(row.cost_usd)),
  ];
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
  const key = Object.entries(report.outcome_meanings).map(([name, meaning]) => el("span", outcomeMark(name), ` ${name}: ${meaning}`));
  const use = ["Ticked ids are saved one a line, for ", el("span.id", "armor export --exclude ids.txt"), " or ", el("span.id", "armor run --redo ids.txt"), "."];
  return listSection("queries", "Queries", {
    rows: await unpack("rows"),
    columns: ["Id", "Query", "Rounds", "Criteria", "Cost"],
    cells: cellsOf,
    detail: (row) => drawStory(row, report),
    filters: filtersFor(report),
    orders: ORDERS,
    file: "ids.txt",
    notes: [el("p.muted", use), el("p.muted", report.left_out.join(" ")), el("div.key", key)],
  });
}
