const plots = [];
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

const KINDS = {
  bar: { type: "bar", order: 1, maxBarThickness: 72 },
  line: { type: "line", borderWidth: 2, pointRadius: ({ dataset }) => (dataset.data.length > 40 ? 0 : 3), spanGaps: true },
  limit: { type: "line", borderWidth: 1.5, borderDash: [6, 4], pointRadius: 0 },
};

// Chart.js has no error bars of its own.
const WHISKERS = {
  id: "whiskers",
  afterDatasetDraw({ ctx, data, scales: { x } }, { index, meta }) {
    ctx.strokeStyle = colour("text");
    ctx.lineWidth = 1;
    ctx.beginPath();
    for (const [place, { low, high }] of data.datasets[index].intervals.entries()) {
      if (low == null) continue;
      ctx.moveTo(x.getPixelForValue(low), meta.data[place].y);
      ctx.lineTo(x.getPixelForValue(high), meta.data[place].y);
    }
    ctx.stroke();
  },
};

function dataset({ name, values, kind = "bar", intervals = [], colour: own }, index) {
  const paint = colour(own ?? `series-${index % 10}`);
  return { ...KINDS[kind], label: name, data: values, intervals, backgroundColor: paint, borderColor: paint };
}

// A series has a `name` and one of `values` for each label. It may have a `kind`, a `colour` that the style sheet
// names, and in a `sideways` chart `intervals` of `low` and `high`. `written` turns a value into text.
function chart(title, caption, labels, series, { written = compact, stacked = false, sideways = false, legend = series.length > 1 } = {}) {
  const canvas = set(el("canvas"), { role: "img", ariaLabel: `${title}. ${caption}` });
  const highest = Math.max(0, ...series.flatMap(({ intervals = [] }) => intervals.map(({ high }) => high ?? 0)));
  plots.push(() => {
    Chart.getChart(canvas)?.destroy();
    const along = { stacked, grid: { display: false }, ticks: { autoSkip: labels.length > 12 && !sideways, maxTicksLimit: 8 } };
    const ticks = { maxTicksLimit: 7, callback: (value) => written(value) };
    const across = { stacked, ticks, beginAtZero: true, suggestedMax: highest, border: { display: false }, grid: { color: colour("rule") } };
    const axis = sideways ? "y" : "x";
    const options = {
      animation: false,
      maintainAspectRatio: false,
      indexAxis: axis,
      interaction: { mode: "index", axis, intersect: false },
      scales: sideways ? { x: across, y: along } : { x: along, y: across },
      plugins: {
        legend: { display: legend, position: "bottom", labels: { boxWidth: 11, boxHeight: 11 } },
        tooltip: { filter: ({ raw }) => raw != null, callbacks: { label: ({ dataset, raw }) => `${dataset.label}: ${written(raw)}` } },
      },
    };
    new Chart(canvas, { type: "bar", data: { labels, datasets: series.map(dataset) }, options, plugins: [WHISKERS] });
  });
  const plot = el("div.plot", canvas);
  if (sideways) plot.style.height = `${70 + labels.length * (18 + 14 * series.length)}px`;
  return el("div.card", el("h3", title), el("p.muted", caption), plot);
}

// Again when the theme changes, as a canvas keeps the colours that it was given.
async function drawCharts() {
  Chart.defaults.color = colour("muted");
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  for (const draw of plots) {
    draw();
    await new Promise((resume) => setTimeout(resume)); // lets the page paint, and take clicks
  }
}
