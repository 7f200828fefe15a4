const roundNames = (rounds) => rounds.map(({ round }) => (round ? String(round) : "start"));

function evolutionCharts({ rounds }) {
  const played = rounds.slice(1);
  const outcomes = Object.keys(rounds[0].outcomes)
    .filter((name) => played.some((round) => round.outcomes[name]))
    .map((name) => ({ name, colour: name, values: played.map((round) => round.outcomes[name]) }));
  const curve = (name, caption, field, written) =>
    chart(name, caption, roundNames(rounds), [{ name, kind: "line", values: rounds.map((round) => round[field]) }], { written });
  return grid(
    chart("Outcomes", "Queries, by how each round ended", roundNames(played), outcomes, { stacked: true, legend: true }),
    curve("Still evolving", "Share of queries that played each round", "evolving_share", percent),
    curve("Criteria", "Mean per rubric, after each round", "mean_criteria", decimal),
  );
}

function useCharts({ rounds, roles, total }) {
  function byRole(title, caption, value, written) {
    const valuesOf = (role) => rounds.map((round) => (round.roles[role] ? value(round.roles[role]) : null));
    const series = Object.keys(roles).map((role) => ({ name: spaced(role), values: valuesOf(role) }));
    return chart(title, caption, roundNames(rounds), series, { written, stacked: true, legend: true });
  }
  const [size, unit] = timeUnit(Math.max(...rounds.map((round) => round.total.model_seconds)));
  return grid(
    byRole("Tokens", "Input and output, by round and role", tokensOf),
    total.cost_usd != null && byRole("Dollars", "By round and role", (use) => use.cost_usd, (amount) => `$${compact(amount)}`),
    byRole("Model time", "Summed over calls, by round and role", (use) => use.model_seconds / size, (time) => `${compact(time)} ${unit}`),
  );
}

function throughputCharts({ seconds, step_seconds: step, models }) {
  const [size, unit] = timeUnit(seconds);
  const charts = models.map(({ model, calls_per_minute: values, quota }) => {
    const times = values.map((_, index) => `${compact((index * step) / size)} ${unit}`);
    const ceiling = quota ? [{ name: "quota", kind: "limit", colour: "rejected", values: values.map(() => quota.calls_per_minute) }] : [];
    const caption = quota
      ? `Calls a minute. The line is the quota last found: ${count(quota.per_minute)} ${spaced(quota.dimension)} a minute`
      : "Calls a minute. No quota was met or stated";
    return chart(`Throughput of ${model}`, caption, times, [{ name: "calls a minute", values }, ...ceiling]);
  });
  return grid(charts);
}

function outcomeTable({ rounds }) {
  const rows = rounds.slice(1).map(({ round, evolving, outcomes }) => [String(round), [evolving, ...Object.values(outcomes)].map(count)].flat());
  return table(["Round", "Queries", ...Object.keys(rounds[0].outcomes)], rows);
}

function useTable(kind, uses, queries) {
  const header = [kind, "Calls", "Tokens in", "of them cached", "Tokens out", "Cost", "Wall-clock a query", "Mean reply", "Mean wait for quota"];
  const rows = uses.map(([name, use]) => [
    spaced(name),
    ...[use.calls, use.input_tokens, use.cached_tokens, use.output_tokens].map(count),
    dollars(use.cost_usd),
    queries && use.wall_seconds ? duration(use.wall_seconds / queries) : "–",
    ...[use.model_seconds, use.quota_wait_seconds].map((seconds) => duration(seconds / (use.calls + use.unconfirmed_calls))),
  ]);
  return table(header, rows);
}

const foldedAway = (title, content) => el("details.folded", el("summary", title), content);

function showRounds({ figures }) {
  section("rounds", "Rounds", evolutionCharts(figures), foldedAway("Outcomes as a table", outcomeTable(figures)));
}

function showCost({ figures, throughput, counts, csv }) {
  const byRound = figures.rounds.flatMap(({ round, roles }) => Object.entries(roles).map(([role, use]) => [`${round || "start"}, ${role}`, use]));
  const clock = "Wall-clock is how long a query waited on those calls, as a mean over all queries begun. Calls side by side count once.";
  section("cost", "Cost and time", [
    useCharts(figures),
    useTable("Role", [...Object.entries(figures.roles), ["all", figures.total]], counts.listed),
    foldedAway("By round and role", useTable("Round, role", byRound, counts.listed)),
    foldedAway("By model", useTable("Model", Object.entries(figures.models), counts.listed)),
    el("div.controls", button("Download by round and role, as CSV", () => save("rounds.csv", csv)), el("span.muted", clock)),
    throughputCharts(throughput),
  ]);
}
