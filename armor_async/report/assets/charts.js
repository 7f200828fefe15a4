const plots = [];
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const seriesColour = (index) => colour(`series-${index % 10}`);
// Plotly reads a few HTML tags in its labels.
const label = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// `traces` is a function, so that its colours are read again when the theme changes.
function chart(title, caption, traces, { x = {}, y = {}, ...layout } = {}) {
  const node = el("div.plot");
  plots.push(() => {
    const axis = { gridcolor: colour("rule"), zeroline: false, fixedrange: true, automargin: true };
    const common = {
      font: { family: getComputedStyle(node).fontFamily, size: 11.5, color: colour("muted") },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      margin: { l: 8, r: 8, t: 10, b: 8 },
      barmode: "stack",
      bargap: 0.25,
      showlegend: false,
      legend: { orientation: "h", traceorder: "normal", x: 0, y: 0, yref: "container", yanchor: "bottom" },
      hovermode: "x unified",
      hoverlabel: { bgcolor: colour("card"), bordercolor: colour("rule"), font: { color: colour("text") } },
      xaxis: { ...axis, showgrid: false, ...x },
      yaxis: { ...axis, rangemode: "tozero", ticklabelstandoff: 4, ...y },
    };
    return Plotly.react(node, traces(), { ...common, ...layout }, { displayModeBar: false, responsive: true });
  });
  return el("div.card", el("h3", title), el("p.muted", caption), node);
}

async function drawCharts() {
  for (const draw of plots) {
    await draw();
    await new Promise((resume) => setTimeout(resume)); // lets the page paint, and take clicks
  }
}

const roundNames = (rounds) => rounds.map(({ round }) => (round ? String(round) : "start"));
const BY_ROUND = { x: { type: "category" }, showlegend: true };

function bars(rounds, name, color, value) {
  return { type: "bar", name: label(spaced(name)), x: roundNames(rounds), y: rounds.map(value), marker: { color } };
}

function curve(title, caption, rounds, value, y) {
  const line = () => [{ x: roundNames(rounds), y: rounds.map(value), name: title, line: { color: colour("caught") }, mode: "lines+markers" }];
  return chart(title, caption, line, { x: BY_ROUND.x, y });
}

function evolutionCharts({ rounds }) {
  const played = rounds.slice(1);
  const outcomes = () =>
    Object.keys(rounds[0].outcomes)
      .filter((name) => played.some((round) => round.outcomes[name]))
      .map((name) => bars(played, name, colour(name), (round) => round.outcomes[name]));
  return [
    chart("Outcomes", "Queries, by how each round ended", outcomes, BY_ROUND),
    curve("Still evolving", "Share of queries that played each round", rounds, (round) => round.evolving_share, { tickformat: ".0%" }),
    curve("Criteria", "Mean per rubric, after each round", rounds, (round) => round.mean_criteria, { hoverformat: ".2f" }),
  ];
}

function useCharts({ rounds, roles, total }) {
  const byRole = (value) => () =>
    Object.keys(roles).map((role, index) =>
      bars(rounds, role, seriesColour(index), (round) => (round.roles[role] ? value(round.roles[role]) : null)),
    );
  const [size, unit] = timeUnit(Math.max(...rounds.map((round) => round.total.model_seconds)));
  const money = { ...BY_ROUND, y: { tickprefix: "$", tickformat: ",.3~r", hoverformat: ",.3r" } };
  const time = { ...BY_ROUND, y: { ticksuffix: ` ${unit}`, hoverformat: ",.1f" } };
  return [
    chart("Tokens", "Input and output, by round and role", byRole(tokensOf), BY_ROUND),
    total.cost_usd != null && chart("Dollars", "By round and role", byRole((use) => use.cost_usd), money),
    chart("Model time", "Summed over calls, by round and role", byRole((use) => use.model_seconds / size), time),
  ];
}

function throughputCharts({ seconds, step_seconds: step, models }) {
  const [size, unit] = timeUnit(seconds);
  return models.map(({ model, calls_per_minute: y, quota }) => {
    const x = y.map((_, index) => ((index + 0.5) * step) / size);
    const ceiling = { color: colour("rejected"), dash: "dash", width: 1.5 };
    const traces = () => [
      { type: "bar", name: "calls a minute", x, y, marker: { color: colour("caught") } },
      ...(quota ? [{ name: "quota", x: [0, (y.length * step) / size], y: [quota.calls_per_minute, quota.calls_per_minute], mode: "lines", line: ceiling }] : []),
    ];
    const caption = quota
      ? `Calls a minute. The line is the quota last found: ${count(quota.per_minute)} ${spaced(quota.dimension)} a minute`
      : "Calls a minute. No quota was met or stated";
    return chart(`Throughput of ${model}`, caption, traces, { bargap: 0.08, x: { ticksuffix: ` ${unit}`, hoverformat: ".1f" }, y: { hoverformat: ",.0f" } });
  });
}

function useTable(kind, uses) {
  const header = [kind, "Calls", "Tokens in", "of them cached", "Tokens out", "Cost", "Mean reply", "Mean wait for quota"];
  const rows = Object.entries(uses).map(([name, use]) => [
    spaced(name),
    ...[use.calls, use.input_tokens, use.cached_tokens, use.output_tokens].map(count),
    dollars(use.cost_usd),
    ...[use.model_seconds, use.quota_wait_seconds].map((seconds) => duration(seconds / (use.calls + use.unconfirmed_calls))),
  ]);
  return table(header, rows);
}

function showRounds({ figures, throughput }) {
  const evolved = figures.queries && figures.rounds.length > 1;
  const groups = [evolved && evolutionCharts(figures), useCharts(figures), throughputCharts(throughput)];
  fill("rounds", groups.map((cards) => cards && el("div.grid", cards)), useTable("Role", figures.roles), useTable("Model", figures.models));
}
