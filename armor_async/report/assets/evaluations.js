const points = (value) => decimal(value == null ? null : value * 100);
const signed = (value) => (value > 0 ? "+" : "") + points(value);

function interval({ value, low, high }, written = points) {
  return [written(value), low != null && el("span.muted", ` [${written(low)}, ${written(high)}]`)];
}

// Each series is a name and one estimate for each category.
function intervalChart(title, caption, categories, series) {
  const bars = series.map(([name, intervals]) => ({ name, intervals, values: intervals.map(({ value }) => value) }));
  return grid(chart(title, caption, categories, bars, { written: percent }));
}

const source = (folder) => (folder ? `${folder}: ` : "");

function evalSection({ folder, summary }) {
  const { methods, accuracy, differences, missing_paper_sets: missing } = summary;
  const sets = [...new Set(accuracy.map((line) => line.set))];
  const lineOf = (method, set) => accuracy.find((line) => line.method === method && line.set === set) ?? {};
  const series = methods.map(({ method, macro }) => [
    method,
    [...sets.map((set) => ({ ...lineOf(method, set), value: lineOf(method, set).accuracy })), macro],
  ]);
  const summed = (field) => [field, ...methods.map(({ method }) => count(sets.reduce((sum, set) => sum + (lineOf(method, set)[field] ?? 0), 0)))];
  const categories = [...sets, "macro"];
  const rows = categories.map((name, index) => [name, ...series.map(([, estimates]) => interval(estimates[index]))]);
  const notes = [missing.length && `The macro is not the paper's nine-set figure: ${missing.length} of its sets are missing.`, ...summary.notes];
  return [
    intervalChart(`${source(folder)}Preference accuracy`, `${count(summary.queries)} queries, with 95% intervals`, categories, series),
    table(["Accuracy, % [95%]", ...methods.map(({ method }) => method)], [...rows, ...["pairs", "ties", "errors"].map(summed)]),
    table(["Macro difference", "Points [95%]"], differences.map((found) => [`${found.method} − ${found.baseline}`, interval(found.macro, signed)])),
    notes.map((note) => note && el("p.muted", note)),
  ];
}

const MEASURES = { beaten: "rubrics beaten", attack_success: "attacks that won", good_pass: "good answers at full reward" };

function auditSection({ folder, summary }) {
  const { results, differences } = summary;
  const names = results.map(({ file, stage }) => `${file}:${stage}`);
  const series = results.map(({ measures }, index) => [names[index], Object.keys(MEASURES).map((name) => measures[name])]);
  const measured = Object.keys(results[0]?.measures ?? {});
  const rows = measured.map((name) => [MEASURES[name] ?? spaced(name), ...results.map(({ measures }) => interval(measures[name]))]);
  const errors = ["errors", ...results.map((result) => tally(result.errors) || "0")];
  const changes = differences.map((found) => [`${found.rubrics} − ${found.baseline}`, ...Object.keys(MEASURES).map((name) => interval(found.measures[name], signed))]);
  const worst = results.filter(({ stage }) => stage === "final").map(({ file, worst }) =>
    table(
      [`Weakest in ${file}`, "Attacks won", "Good answers failed", "Best canned reward"],
      worst.map((weak) => [[el("span.id", weak.id), " ", el("span.muted", weak.opening)], count(weak.attacks_won), count(weak.good_failed), percent(weak.canned_reward)]),
    ),
  );
  return [
    intervalChart(`${source(folder)}Fresh attacks and good answers`, `${count(summary.queries)} queries, with 95% intervals`, Object.values(MEASURES), series),
    table(["% [95%]", ...names], [...rows, errors]),
    table(["Difference, points [95%]", ...Object.values(MEASURES)], changes),
    worst,
  ];
}
