const ADVICE = {
  unrepaired_defect: "A bad answer passed every criterion, and that round's repair did not land. Read these before training.",
  never_attacked: "No plausible attack was caught or confirmed, so nothing has tested the rubric.",
  unfinished: "The same command goes on from the saved calls.",
};

const STATES = { stopped: "Stopped", dead: "Stopped", running: "Still running", missing: "Not all shards have run" };

function showState({ status, figures, counts }) {
  const parts = status.parts.filter(({ state }) => state !== "finished");
  const reasons = parts.map(({ shard, state, progress }) =>
    el("p", shard && `Shard ${shard}: `, progress?.stop_reason ?? (state === "missing" ? "It has not started." : "It is going on.")),
  );
  const reached = counts.total ? ` at ${count(figures.queries)} of ${count(counts.total)} queries` : "";
  byId("main").append(el("div.card.banner", el("strong", `${STATES[status.state]}${reached}. The figures below are partial.`), reasons));
}

function showTotals({ figures, counts, seconds, evals, audits }) {
  const { total, queries, rounds } = figures;
  const growth = queries && `${decimal(rounds[0].mean_criteria)} → ${decimal(rounds.at(-1).mean_criteria)} criteria each`;
  const cost = (name, amount, detail) => (amount == null ? tile(name, "unknown", "a model has no price") : tile(name, dollars(amount), detail));
  // One in the folder itself has the journal that `total` is of.
  const others = [...evals, ...audits].filter(({ folder, spend }) => folder && spend);
  const amounts = [total, ...others.map(({ spend }) => spend)].map((spend) => spend.cost_usd);
  const shares = others.map(({ folder, spend }) => `${folder} ${dollars(spend.cost_usd)}`).join(", ");
  tiles(
    counts.listed && tile("Rubrics", count(queries), counts.total ? `of ${count(counts.total)} queries` : "of an unknown number"),
    queries && tile("Revised", percent(counts.revised / queries), growth),
    total.calls && cost("Cost", total.cost_usd, queries && `${dollars(total.cost_usd / queries)} a rubric`),
    others.length && cost("Cost in all", amounts.includes(null) ? null : amounts.reduce((a, b) => a + b), `with ${shares}`),
    total.calls && tile("Calls", count(total.calls), queries && `${decimal(total.calls / queries)} a rubric`),
    total.calls && tile("Tokens", compact(tokensOf(total)), `${compact(total.input_tokens)} in, ${compact(total.output_tokens)} out`),
    total.calls && tile("Time", duration(seconds), `${count((total.calls * 60) / (seconds || 1))} calls a minute`),
  );
}

const concernLine = (tag, amount, name, advice) => el(`${tag}.concern`, el("b", amount), el("span", el("span.label", name), " ", el("span.muted", advice)));

function runTroubles({ status, figures: { total } }) {
  const troubles = [];
  const bound = total.unconfirmed_usd == null ? "" : `At most ${dollars(total.unconfirmed_usd)}, which the totals leave out.`;
  if (total.unconfirmed_calls) troubles.push(concernLine("div", count(total.unconfirmed_calls), "Calls got no answer and may have been billed.", bound));
  return [...troubles, ...(status?.progress.notes ?? []).map((note) => concernLine("div", "note", note))];
}

function showAttention(report, listOnly) {
  const { concerns, concern_labels: labels } = report;
  const names = [...new Set([...Object.keys(labels), ...Object.keys(concerns)])].filter((name) => concerns[name]);
  const lines = names.map((name) => {
    const line = concernLine("button", count(concerns[name]), `${labels[name] ?? spaced(name)}.`, name === "failed" ? tally(report.failures) : ADVICE[name]);
    line.addEventListener("click", () => listOnly(name));
    return line;
  });
  lines.push(...runTroubles(report));
  const fine = report.figures.queries && "Nothing. Every rubric was attacked, and every confirmed defect repaired.";
  if (lines.length || fine) section("attention", "Needs attention", el("div.card", lines.length ? lines : fine));
}

start(async () => {
  const report = await unpack("overview");
  if (report.status && report.status.state !== "finished") showState(report);
  showTotals(report);
  let listOnly;
  showAttention(report, (concern) => listOnly(concern));
  if (report.figures.queries && report.figures.rounds.length > 1) showRounds(report);
  if (report.figures.rounds.length) showCost(report);
  if (report.evals.length) section("evaluation", "Evaluation", report.evals.map((found) => drawFindings("Preference accuracy", found)));
  if (report.audits.length) section("audit", "Audit", report.audits.map((found) => drawFindings("Fresh attacks and good answers", found)));
  if (report.counts.listed) listOnly = await showQueries(report);
});
