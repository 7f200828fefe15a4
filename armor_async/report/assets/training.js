QUOTED.add("answer");
const thousandths = format({ minimumFractionDigits: 3, maximumFractionDigits: 3 });
const hundredths = format({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const signed = format({ minimumFractionDigits: 2, maximumFractionDigits: 2, signDisplay: "exceptZero" });
const outOf = (part, whole) => `${count(part)} of ${count(whole)}`;
const idCell = (id) => set(el("span.id", id), { title: id });
const tagged = (name) => (row) => row.tags.includes(name);
// With fewer, chance alone often gives a correlation of 0.2.
const FEWEST_TO_CORRELATE = 100;
// The same order as the page was written in.
const AS_GIVEN = () => 0;

async function storyOf({ story: [pack, place] }) {
  return el("div.story", (await unpack(pack))[place].map(drawChapter));
}

function showTotals({ totals, counts, curves: { series } }) {
  const rewards = (series.reward ?? []).filter((value) => value != null);
  const spent = totals.scoring_usd + totals.repair_usd;
  const all = totals.rollouts + totals.dropped;
  let cost = totals.repair_usd ? `${dollars(totals.repair_usd)} of it on repairs` : all && `${dollars((1000 * spent) / all)} for 1,000 rollouts`;
  if (totals.unpriced) cost = "a model has no price";
  tiles(
    tile("Rollouts", count(totals.rollouts), `${totals.steps ? `${count(totals.steps)} steps, ` : ""}${count(totals.rubrics)} rubrics`),
    tile("Mean reward", thousandths(totals.signs.reward), rewards.length > 1 && `from ${thousandths(rewards[0])} to ${thousandths(rewards.at(-1))}`),
    tile("Tied groups", percent(totals.signs.flat_groups), "these teach nothing"),
    tile("Refused", count(totals.refused), totals.refused && `${count(totals.fallback)} graded by a second model`),
    counts.repairs && tile("Repairs", count(counts.revised), `of ${count(counts.repairs)} tried`),
    tile("Cost", totals.unpriced ? (spent ? `over ${dollars(spent)}` : "unknown") : dollars(spent), cost),
  );
}

function showFindings({ totals, counts, first_unreadable: unreadable }, lists) {
  function finding(amount, text, note, list, filter) {
    const line = el(`${list ? "button" : "div"}.concern`, el("b", amount), el("span", el("span.label", text), " ", el("span.muted", note)));
    return list ? set(line, { type: "button", onclick: () => lists[list](filter) }) : line;
  }
  const { refused: escaped = 0, ...errors } = totals.errors;
  const failed = Object.values(errors).reduce((sum, own) => sum + own, 0);
  const [r, judged] = [totals.length_correlation, `Of ${count(counts.judged)} criteria with four verdicts or more.`];
  let lean = Math.abs(r) < 0.2 ? "Reward has little to do with length." : `${r > 0 ? "Longer" : "Shorter"} answers earn more.`;
  if (totals.rollouts - totals.groups < FEWEST_TO_CORRELATE) lean = "Too few rollouts to tell whether length pays.";
  const lines = [
    counts.compared && finding(count(counts.silent), "Rubrics give no signal.", `Of ${count(counts.compared)}. Each of their groups tied.`, "rubrics", "silent"),
    counts.judged && finding(count(counts.always_pass), "Criteria always pass.", judged, "rubrics", "passes"),
    counts.judged && finding(count(counts.always_fail), "Criteria always fail.", judged, "rubrics", "fails"),
    r != null && finding(signed(r), lean, "The correlation of reward and length within groups, from -1 to 1."),
    escaped && finding(count(escaped), "Rollouts were refused and have no reward.", "A policy can escape a bad score this way. Name a second model with fallback_verifier.", "rollouts", "refused"),
    failed && finding(count(failed), "Rollouts have no reward for other causes.", tally(errors), "rollouts", "error"),
    totals.dropped && finding(count(totals.dropped), "Older rollouts were removed to bound the log.", "Only the cost includes them."),
    counts.unreadable && finding(count(counts.unreadable), "Lines of the log cannot be read.", `The first is in ${unreadable}.`),
  ].filter(Boolean);
  byId("findings").append(el("div.card", lines.length ? lines : "Too few rollouts so far."));
}

function showCurves({ totals, curves: { by_step: byStep, labels, series } }) {
  function curve(title, caption, written, names) {
    const lines = Object.entries(names).filter(([key]) => series[key]?.some((value) => value != null));
    return lines.length && chart(title, caption, labels, lines.map(([key, name]) => ({ name, kind: "line", values: series[key] })), { written });
  }
  const note = !byStep && el("p.muted", "The trainer named no steps, so the charts go by the count of rollouts so far.");
  section("steps", byStep ? "Over steps" : "Over time", note, grid(
    curve("Reward", "The mean, and the share of rollouts with all of it", hundredths, { reward: "mean", full_score: "full reward" }),
    curve("Signal", "Tied groups, and criteria on which a group agrees", percent, { flat_groups: "tied groups", all_pass: "all pass", all_fail: "all fail" }),
    curve("Escapes", "Share of rollouts", percent, { refused: "refused", errors: "no reward", empty: "empty" }),
    curve("Length", "Mean characters in an answer", compact, { answer_chars: "characters" }),
    curve("Reward and length", "Their correlation within groups", signed, { length_correlation: "correlation" }),
    totals.scoring_usd && curve("Cost", "Dollars for scoring so far", (amount) => `$${compact(amount)}`, { spent_usd: "dollars" }),
  ));
}

function showRepairs({ repairs, outcomes, counts, totals }) {
  const items = repairs.map((repair) => {
    const cells = [idCell(repair.id), el("span", el("bdi.opening", repair.defect)), el("span", spaced(repair.outcome)), el("span", count(repair.step)), el("span", dollars(repair.cost_usd))];
    const link = repair.rollout && set(el("a", "Why the rollout got its reward"), { href: `#rollouts?${new URLSearchParams({ open: repair.rollout })}` });
    return el("div.item", el("span"), el("details", el("summary.row", cells), el("div.story", drawChapter(repair.chapter), el("p", link))));
  });
  const heading = el("div.item.heading", el("span"), el("div.row", ["Rubric", "Defect", "Outcome", "Step", "Cost"].map((name) => el("span", name))));
  const cut = repairs.length < counts.repairs ? ` The list holds ${outOf(repairs.length, counts.repairs)}.` : "";
  section("repairs", "Repairs", el("p.muted", `${dollars(totals.repair_usd)} for all inspections and repairs: ${tally(outcomes)}.${cut}`), items.length && el("div.card.list", heading, items));
}

async function showRubrics({ totals }) {
  const rows = await unpack("rubrics");
  for (const row of rows) row.words = row.constant.map(([, text]) => text).join(" ");
  const constant = ([passes, text]) => el("span.opening.muted", el("span.tag", passes ? "always passes" : "always fails"), el("bdi", text));
  const always = (wanted) => (row) => row.constant.some(([passes]) => passes === wanted);
  const cut = rows.length < totals.rubrics && ` The list holds the ${outOf(rows.length, totals.rubrics)} with least signal. For any other, run armor show LOG ID.`;
  return listSection("rubrics", "Rubrics", {
    rows,
    columns: ["Id", "Query, and criteria that never vary", "Tied groups", "Versions", "Reward"],
    cells: (row) => [
      idCell(row.id),
      el("span", el("span.opening", row.silent && el("span.tag", "no signal"), el("bdi", row.text)), row.constant.map(constant)),
      el("span", outOf(row.flat, row.compared)),
      el("span", count(row.versions)),
      el("span", thousandths(row.reward)),
    ],
    detail: storyOf,
    filters: new Map([
      ["all", ["All rubrics", () => true]],
      ["silent", ["No signal", (row) => row.silent]],
      ["passes", ["A criterion always passes", always(true)]],
      ["fails", ["A criterion always fails", always(false)]],
      ["changed", ["Changed in training", (row) => row.versions > 1]],
    ]),
    orders: new Map([
      ["signal", ["Least signal first", AS_GIVEN]],
      ["high", ["Highest reward first", (a, b) => b.reward - a.reward]],
      ["low", ["Lowest reward first", (a, b) => a.reward - b.reward]],
    ]),
    file: "ids.txt",
    notes: el("p.muted", "A row is of the last version scored. Ticked ids are saved one a line, for ", el("span.id", "armor export --exclude"), " or ", el("span.id", "armor run --redo"), ".", cut),
  });
}

async function showRollouts({ totals }) {
  const rows = await unpack("rollouts");
  const cut = `The list holds ${outOf(rows.length, totals.rollouts)}: repairs, the latest refusals and errors, and groups from all through the run. For any other, run armor show LOG ID.`;
  return listSection("rollouts", "Rollouts", {
    rows,
    columns: ["Id", "Answer", "Rubric", "Step", "Length", "Reward"],
    cells: (row) => [
      idCell(row.id),
      el("span.opening", row.tags.map((tag) => el("span.tag", spaced(tag))), el("bdi", row.text)),
      idCell(row.words),
      el("span", count(row.step)),
      el("span", count(row.characters)),
      el("span", thousandths(row.reward)),
    ],
    detail: async (row) => el("div", await storyOf(row), el("p.muted.paid", `Scoring it cost ${row.cost_usd == null ? "an unknown amount" : dollars(row.cost_usd)}.`)),
    filters: new Map([
      ["all", ["All rollouts", () => true]],
      ["refused", ["Refused by the verifier", tagged("refused")]],
      ["error", ["No reward for another cause", (row) => row.reward == null && !tagged("refused")(row)]],
      ["repair", ["Led to a repair", tagged("repair")]],
      ["full", ["Full reward", (row) => row.reward === 1]],
      ["empty", ["Empty", (row) => row.reward != null && !row.characters]],
    ]),
    orders: new Map([
      ["latest", ["Repairs, then latest", AS_GIVEN]],
      ["high", ["Highest reward first", (a, b) => b.reward - a.reward]],
      ["long", ["Longest first", (a, b) => b.characters - a.characters]],
    ]),
    notes: rows.length < totals.rollouts && el("p.muted", cut),
  });
}

start(async () => {
  const report = await unpack("overview");
  showTotals(report);
  section("findings", "Findings");
  if (report.totals.rollouts) showCurves(report);
  if (Object.keys(report.outcomes).length) showRepairs(report);
  showFindings(report, { rubrics: await showRubrics(report), rollouts: await showRollouts(report) });
});
