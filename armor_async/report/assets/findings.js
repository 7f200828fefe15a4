function drawFindings(title, { folder, findings: { conclusions, tables, terms, notes, queries, labels, series } }) {
  const bars = Object.entries(series).map(([name, intervals]) => ({ name, intervals, values: intervals.map(({ value }) => value) }));
  const lines = labels.map((label) => label.match(/\S.{0,17}(?=\s|$)|\S+/g)); // or a phone would have no room for bars
  return [
    conclusions.length && el("div.card.conclusions", conclusions.map((sentence) => el("p", sentence))),
    grid(chart(folder ? `${title}, in ${folder}` : title, `${count(queries)} queries, with 95% intervals`, lines, bars, { written: percent, legend: true, sideways: true })),
    tables.map(({ header, rows }) => table(header, rows)),
    notes.map((note) => el("p", note)),
    Object.entries(terms).map(([term, meaning]) => el("p.muted", el("b", term), `: ${meaning}.`)),
  ];
}
