// Draws a chart, as report/chart.py describes it, with Plotly.

const DASHES = ["solid", "dash", "dot"];
const MODES = { line: "lines", guide: "lines", path: "lines", points: "markers", dots: "markers", linked: "lines+markers" };
const MOST_BANDS = 8;

// Plotly reads tags in its labels, and users' text must stay text.
const plain = (text) => String(text).replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const wrapped = (text, width) => text.match(new RegExp(`\\S.{0,${width}}(?= |$)|\\S{1,${width}}`, "g"))?.map(plain).join("<br>") ?? "";
const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const shown = (value) => (value == null ? "–" : Number(value.toPrecision(4)).toLocaleString("en", { maximumSignificantDigits: 4 }));

const placed = (axis, values) =>
  axis.scale == "bent" ? values.map((v) => (v == null ? null : Math.asinh(v / axis.bend))) : values;

function bentTicks(axis, values) {
  const known = values.filter((v) => v != null);
  const [low, high] = [Math.min, Math.max].map((pick) => known.reduce((a, b) => pick(a, b), known[0] ?? 0));
  let ticks = axis.ticks.filter((tick) => low <= tick && tick <= high);
  if (ticks.length < 3) ticks = [low, (low + high) / 2, high].map((v) => Number(v.toPrecision(3)));
  return { tickvals: placed(axis, ticks), ticktext: ticks.map(shown) };
}

function axisLayout(axis, values, width, letters) {
  const layout = {
    title: { text: wrapped(axis.title, letters), standoff: 6 },
    visible: Boolean(axis.title || axis.names.length),
    type: axis.scale == "log" ? "log" : "linear",
    exponentformat: axis.scale == "log" ? "e" : "SI",
    minorloglabels: "complete",
    gridcolor: "#e8e8e8",
    zeroline: false,
    automargin: true,
  };
  if (axis.limits) layout.range = axis.limits.map(axis.scale == "log" ? Math.log10 : Number);
  if (axis.scale == "bent") Object.assign(layout, bentTicks(axis, values));
  if (axis.names.length) {
    const places = [...axis.names.keys()].filter((i) => i % Math.ceil(axis.names.length / 25) == 0);
    Object.assign(layout, { tickvals: places, ticktext: places.map((i) => axis.names[i].split("\n").map((line) => plain(cut(line, width / 15))).join("<br>")) });
  }
  return layout;
}

function seriesTraces(chart, series, hasBands) {
  const [x, y] = [placed(chart.x, series.x), placed(chart.y, series.y)];
  const [valueAxis, values] = series.is_across ? [chart.x, series.x] : [chart.y, series.y];
  const where = (i) => series.notes?.[i] ?? chart.x.names[series.x[i]] ?? `at ${shown(series.x[i])}`;
  const interval = (i) => (series.low?.[i] == null ? "" : ` (${shown(series.low[i])} to ${shown(series.high[i])})`);
  const name = series.name && `<b>${wrapped(series.name, 50)}</b><br>`;
  const line = {
    x, y,
    name: wrapped(series.name, 60),
    legendgroup: series.name,
    showlegend: Boolean(series.name),
    mode: series.style == "line" && x.length < 3 ? "lines+markers" : MODES[series.style],
    line: { color: series.colour, width: { guide: 1, path: 4 }[series.style] ?? 2, dash: series.style == "guide" ? "dash" : DASHES[series.dash] },
    marker: { color: series.colour, size: series.style == "dots" ? 4 : 8 },
    hovertext: values.map((value, i) => `${name}${wrapped(where(i), 50)}: ${shown(value)}${interval(i)}`),
    hoverinfo: ["dots", "path", "guide"].includes(series.style) ? "skip" : "text",
  };
  if (!series.low?.some((low) => low != null)) return [line];
  const [low, high] = [placed(valueAxis, series.low), placed(valueAxis, series.high)];
  if (series.style != "line") {
    const middle = series.is_across ? x : y;
    const reach = (ends) => ends.map((end, i) => (end == null ? null : Math.abs(end - middle[i])));
    line[series.is_across ? "error_x" : "error_y"] = { array: reach(high), arrayminus: reach(low), color: series.colour, width: 0 };
    return [line];
  }
  const known = [...x.keys()].filter((i) => low[i] != null);
  const back = [...known].reverse();
  const band = {
    x: [...known, ...back].map((i) => x[i]),
    y: [...known.map((i) => high[i]), ...back.map((i) => low[i])],
    fill: "toself", fillcolor: `${series.colour}29`, mode: "none",
    legendgroup: series.name, showlegend: false, hoverinfo: "skip",
  };
  return hasBands ? [band, line] : [line];
}

function heatTrace(heat) {
  const trace = {
    type: "heatmap",
    z: heat.values, zmin: heat.limits[0], zmax: heat.limits[1],
    colorscale: "Viridis",
    colorbar: { title: { text: plain(heat.title), side: "right" }, thickness: 12 },
    hoverongaps: false,
    hovertemplate: "%{z:.4~g}<extra></extra>",
  };
  if (heat.x) Object.assign(trace, { x: heat.x, y: heat.y });
  if (heat.classes.length) {
    const count = heat.classes.length;
    trace.colorscale = heat.classes.flatMap((_, i) => [i, i + 1].map((end) => [end / count, heat.colours[i % heat.colours.length]]));
    Object.assign(trace.colorbar, { tickvals: [...heat.classes.keys()], ticktext: heat.classes.map(plain) });
    Object.assign(trace, { hovertemplate: `${heat.x ? "%{x}, %{y}: " : ""}%{customdata}<extra></extra>`, customdata: heat.values.map((row) => row.map((i) => plain(heat.classes[i]))) });
  }
  return trace;
}

function cellText(heat) {
  const cells = heat.text.flatMap((row, y) => row.map((text, x) => ({ x, y, text, value: heat.values[y][x] }))).filter((cell) => cell.text);
  const isDark = (cell) => (cell.value == null ? heat.is_plan : cell.value < 0.45 * heat.limits[0] + 0.55 * heat.limits[1]);
  return {
    x: cells.map((cell) => cell.x), y: cells.map((cell) => cell.y), text: cells.map((cell) => plain(cell.text)),
    textfont: { color: cells.map((cell) => (isDark(cell) ? "white" : "black")), size: heat.is_plan ? 14 : 11 },
    mode: "text", hoverinfo: "skip", showlegend: false,
  };
}

function draw(element, chart) {
  const width = element.clientWidth, heat = chart.heat;
  const hasBands = chart.series.filter((series) => series.style == "line").length <= MOST_BANDS;
  const traces = chart.series.flatMap((series) => seriesTraces(chart, series, hasBands));
  if (heat) traces.unshift(heatTrace(heat)), traces.push(cellText(heat));
  const names = chart.series.map((series) => series.name).filter(Boolean);
  const longest = Math.max(0, ...names.map((name) => name.length));
  const across = Math.max(1, Math.floor((width - 60) / (60 + 6.5 * Math.min(longest, 60))));
  const legend = 20 * Math.ceil(names.length / across) * Math.ceil(longest / 60);
  let height = element.classList.contains("main") ? Math.min(400, width) : 300;
  if (chart.y.names.length && !heat) height = 120 + 20 * chart.y.names.length;
  if (heat?.classes.length && chart.y.names.length) height = 190 + 26 * chart.y.names.length;
  if (heat?.is_plan) height = 70 + Math.min(420, Math.max(130, ((width - 100) * heat.values.length) / heat.values[0].length));
  const layout = {
    title: { text: plain(cut(chart.title, width / 7.5)), x: 0, xref: "container", y: 1, yanchor: "top", pad: { t: 8 }, font: { size: 14 } },
    font: { family: "system-ui, sans-serif", size: 12 },
    xaxis: axisLayout(chart.x, chart.series.flatMap((series) => series.x), width, Math.round(width / 10)),
    yaxis: axisLayout(chart.y, chart.series.flatMap((series) => series.y), width, 28),
    legend: { orientation: "h", yref: "container", y: 0, yanchor: "bottom", x: 0, tracegroupgap: 0, maxheight: legend + 20 },
    showlegend: names.length > 0,
    margin: { l: heat?.is_plan ? 0 : 50, r: 12, t: chart.title ? 34 : 8, b: heat?.is_plan ? 10 : 48 },
    hovermode: "closest",
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    width, height: height + legend,
  };
  if (heat?.is_plan) {
    Object.assign(layout.xaxis, { constrain: "domain" });
    Object.assign(layout.yaxis, { constrain: "domain", scaleanchor: "x" });
    layout.plot_bgcolor = "#3a3a3a";
  }
  const buttons = [["toImage", "resetScale2d"]];
  return Plotly.react(element, traces, layout, { displaylogo: false, modeBarButtons: buttons, toImageButtonOptions: { format: "svg" } });
}
