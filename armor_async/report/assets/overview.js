const ADVICE = {
  unrepaired_defect: "A bad answer earned full reward, and that round's repair did not land. Read these before training.",
  never_attacked: "No attack was caught or confirmed, so nothing has tested the rubric.",
  unfinished: "The same command goes on from the saved calls.",
};

function showTotals({ figures, counts, throughput }) {
  const { total, queries, rounds } = figures;
  const each = queries ? `${dollars(total.cost_usd / queries)} a rubric` : "";
  const growth = queries && `${decimal(rounds[0].mean_criteria)} → ${decimal(rounds.at(-1).mean_criteria)} criteria each`;
  tiles(
    counts.total && tile("Rubrics", count(queries), `of ${count(counts.total)} queries`),
    queries && tile("Revised", percent(counts.revised / queries), growth),
    total.cost_usd == null ? tile("Cost", "unknown", "a model has no price") : tile("Cost", dollars(total.cost_usd), each),
    tile("Calls", count(total.calls), queries ? `${decimal(total.calls / queries)} a rubric` : ""),
    tile("Tokens", compact(tokensOf(total)), `${compact(total.input_tokens)} in, ${compact(total.output_tokens)} out`),
    tile("Time", duration(throughput.seconds), `${count((total.calls * 60) / (throughput.seconds || 1))} calls a minute`),
  );
}

const concernLine = (tag, amount, name, advice) => el(`${tag}.concern`, el("b", amount), el("span", el("span.label", name), " ", el("span.muted", advice)));

function runTroubles({ status, figures: { total } }) {
  const troubles = (status?.parts ?? [])
    .filter(({ state }) => state !== "finished")
    .map(({ shard, state, progress }) => concernLine("div", state, `${shard ? `Shard ${shard}` : "The run"} has not finished, so these figures are partial.`, progress?.stop_reason));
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
  const fine = report.counts.total && "Nothing. Every rubric was attacked, and every confirmed defect repaired.";
  if (lines.length || fine) section("attention", "Needs attention", el("div.card", lines.length ? lines : fine));
}

start(async () => {
  const report = await unpack("overview");
  if (report.manifest) showTotals(report);
  let listOnly;
  showAttention(report, (concern) => listOnly(concern));
  if (report.figures.rounds.length) showRounds(report);
  if (report.evals.length) section("evaluation", "Evaluation", report.evals.map(evalSection));
  if (report.audits.length) section("audit", "Audit", report.audits.map(auditSection));
  if (report.counts.total) listOnly = await showQueries(report);
});
