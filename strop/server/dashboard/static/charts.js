// Draws, with uPlot, each chart that the server has described in a data-chart attribute (see charts.py).

const FONT = "11px system-ui, sans-serif";
const FLAG_RADIUS = 8;
const NAME_CHARS = 9;

const number = (value, digits = 3) => value.toLocaleString("en", { maximumSignificantDigits: digits });
const AXIS_LABELS = {
  percent: (value) => `${number(100 * value)}%`,
  points: (value) => `${value > 0 ? "+" : ""}${number(100 * value)}`,
  duration: (value) => (value < 1000 ? `${number(value)} ms` : `${number(value / 1000)} s`),
  dollars: (value) => `$${number(value)}`,
  count: (value) => (Number.isInteger(value) ? number(Math.abs(value), 9) : ""),
};

function dateLabel(seconds, span) {
  const day = { day: "numeric", month: "short" };
  const clock = { hour: "2-digit", minute: "2-digit" };
  const parts = span > 3e7 ? { month: "short", year: "numeric" } : span > 6e5 ? day : span > 1200 ? { ...day, ...clock } : { ...clock, second: "2-digit" };
  return new Date(1000 * seconds).toLocaleString("en-GB", { ...parts, timeZone: "UTC" });
}

const drawn = new Map();
const resizing = new ResizeObserver((entries) => {
  for (const { target } of entries) drawn.get(target)?.plot.setSize(sizeOf(target));
});
const sizeOf = (element) => ({ width: element.clientWidth, height: element.clientHeight });

// A canvas knows no style sheet, so an element is asked what the colour comes to.
function colour(tone, opacity = 1) {
  const probe = document.body.appendChild(Object.assign(document.createElement("i"), { className: tone }));
  probe.style.color = `var(--tone, var(--${tone}))`;
  const [red, green, blue] = getComputedStyle(probe).color.match(/[\d.]+/g);
  probe.remove();
  return `rgba(${red}, ${green}, ${blue}, ${opacity})`;
}

function seriesOptions({ shape, tone, values }) {
  const line = { stroke: colour(tone), width: 2, points: { show: values.length < 3, fill: colour(tone) } };
  const bare = { points: { show: false } };
  return {
    line,
    area: { ...line, fill: colour(tone, 0.08), fillTo: (plot) => plot.scales.y.min },
    rule: { ...line, ...bare, width: 1.25, dash: [5, 5] },
    bars: { ...line, ...bare, width: 0, fill: colour(tone, 0.75), paths: uPlot.paths.bars({ size: [0.7, 36], radius: 0.1 }) },
  }[shape];
}

function xRange(spec) {
  const all = [...spec.x, ...spec.marks.map((mark) => mark.x)];
  const [least, most] = [Math.min(...all), Math.max(...all)];
  const needsRoom = spec.axis === "names" || spec.series[0].shape === "bars";
  const room = least === most ? 1 : needsRoom ? (most - least) / (spec.x.length - 1) / 2 : 0;
  return [least - room, most + room];
}

function yRange(spec, least, most) {
  if (spec.unit === "points") {
    // The first intervals span everything, and would flatten the rest.
    const late = spec.series.flatMap((it) => [it.values, it.low, it.high].flatMap((all) => all?.slice(all.length / 2) ?? []));
    [least, most] = [Math.min(...late, -0.02), Math.max(...late, 0.02)];
  } else if (spec.unit !== "percent" || spec.series[0].shape === "bars") {
    least = Math.min(0, least);
  }
  const [low, high] = uPlot.rangeNum(least, most || 1, 0.1, true);
  return spec.unit === "percent" ? [Math.max(0, low), Math.min(1, high)] : [low, high];
}

function drawMarks(plot, marks) {
  const { ctx, bbox } = plot;
  const radius = FLAG_RADIUS * uPlot.pxRatio;
  const y = bbox.top - 1.25 * radius;
  ctx.save();
  Object.assign(ctx, { font: `bold ${1.25 * radius}px system-ui, sans-serif`, textAlign: "center", textBaseline: "middle" });
  ctx.lineWidth = uPlot.pxRatio;
  ctx.setLineDash([]);
  let free = 0;
  marks.forEach((mark, at) => {
    const x = plot.valToPos(mark.x, "x", true);
    // Flags of decisions that came close together stand side by side.
    const flag = Math.min(Math.max(x, free), bbox.left + bbox.width - 2.1 * radius * (marks.length - 1 - at));
    free = flag + 2.1 * radius;
    ctx.strokeStyle = colour(mark.tone, 0.55);
    ctx.stroke(new Path2D(`M${flag} ${y}L${x} ${bbox.top + radius}V${bbox.top + bbox.height}`));
    ctx.fillStyle = colour(mark.tone);
    ctx.beginPath();
    ctx.arc(flag, y, radius, 0, 2 * Math.PI);
    ctx.fill();
    ctx.fillStyle = colour("card");
    ctx.fillText(mark.label, flag, y + uPlot.pxRatio / 2);
  });
  ctx.restore();
}

function showValues(plot, spec, tooltip) {
  const { idx, left } = plot.cursor;
  tooltip.hidden = idx == null;
  if (tooltip.hidden) return;
  const lines = spec.series.map((series, at) => `${series.label}: ${spec.texts[idx][at]}`);
  tooltip.textContent = [spec.names[idx], ...lines].join("\n");
  const room = plot.over.clientWidth;
  const isOnTheLeft = left < room / 2;
  tooltip.style.left = isOnTheLeft ? `${left + 12}px` : "auto";
  tooltip.style.right = isOnTheLeft ? "auto" : `${room - left + 12}px`;
}

function plotOf(element, spec) {
  const data = [spec.x, ...spec.series.map((it) => it.values)];
  const series = [{}, ...spec.series.map(seriesOptions)];
  const bands = [];
  for (const { low, high, tone } of spec.series.filter((it) => it.low)) {
    bands.push({ series: [data.length, data.length + 1], fill: colour(tone, 0.14) });
    data.push(high, low);
    series.push(...[high, low].map(() => ({ stroke: "transparent", points: { show: false } })));
  }
  const axis = { stroke: colour("muted"), font: FONT, ticks: { show: false }, grid: { stroke: colour("line"), width: 1 } };
  const xLabel = (x) => {
    if (spec.axis === "dates") return dateLabel(x, spec.x.at(-1) - spec.x[0]);
    if (spec.axis === "names") return spec.names[spec.x.indexOf(x)]?.slice(0, NAME_CHARS) ?? "";
    return Number.isInteger(x) ? x.toLocaleString("en") : "";
  };
  const tooltip = Object.assign(document.createElement("div"), { className: "tooltip", hidden: true });
  const options = {
    ...sizeOf(element),
    series,
    bands,
    tzDate: (seconds) => uPlot.tzDate(new Date(1000 * seconds), "Etc/UTC"),
    padding: [spec.marks.length ? 22 : 10, 16, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: { x: { time: spec.axis === "dates", range: xRange(spec) }, y: { range: (_, least, most) => yRange(spec, least, most) } },
    axes: [
      { ...axis, grid: { show: false }, size: 22, space: spec.axis === "dates" ? 100 : 70, values: (_, xs) => xs.map(xLabel), label: spec.x_name, labelFont: FONT, labelSize: 14 },
      { ...axis, size: 54, values: (_, ys) => ys.map(AXIS_LABELS[spec.unit]) },
    ],
    hooks: { draw: [(plot) => drawMarks(plot, spec.marks)], setCursor: [(plot) => showValues(plot, spec, tooltip)] },
  };
  const plot = new uPlot(options, data, element);
  plot.over.append(tooltip);
  return plot;
}

export function drawCharts(again = false) {
  for (const [element, { plot, source }] of drawn) {
    if (again || !element.isConnected || source !== element.dataset.chart) {
      plot.destroy();
      resizing.unobserve(element);
      drawn.delete(element);
    }
  }
  for (const element of document.querySelectorAll("[data-chart]")) {
    if (drawn.has(element)) continue;
    const source = element.dataset.chart;
    drawn.set(element, { plot: plotOf(element, JSON.parse(source)), source });
    resizing.observe(element);
  }
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawCharts(true));
