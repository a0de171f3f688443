// One task's table and curves: rows are filtered and picked, and curves are grouped by a key.

function interpolated(curve, name, x) {
  let i = 0;
  return x.map((at) => {
    while (curve.x[i] < at) i++;
    const [before, after] = [curve[name][curve.x[i] == at ? i : i - 1], curve[name][i]];
    const share = curve.x[i] == at ? 1 : (at - curve.x[i - 1]) / (curve.x[i] - curve.x[i - 1]);
    return before == null || after == null ? NaN : before + share * (after - before);
  });
}

// As `averaged` in analysis/curves.py. A browser test holds the two together.
function averaged(curves) {
  const shortest = curves.reduce((a, b) => (b.x.at(-1) < a.x.at(-1) ? b : a)).x;
  const x = shortest.filter((at) => curves.every((curve) => at >= curve.x[0]));
  const mean = (name) => {
    const rows = curves.map((curve) => interpolated(curve, name, x));
    return x.map((_, i) => rows.reduce((sum, row) => sum + row[i], 0) / rows.length).map((v) => (isNaN(v) ? null : v));
  };
  return { x, mean: mean("mean"), low: mean("low"), high: mean("high") };
}

class Explorer {
  constructor(section, data, colours) {
    Object.assign(this, data, { section, colours });
    this.table = section.querySelector("table.sortable");
    this.pick(data.picked);
    this.table.tBodies[0].addEventListener("click", (event) => this.toggle(event.target.closest("tr")));
    for (const control of section.querySelectorAll(".controls select, .controls input")) control.addEventListener("change", () => this.change(control));
    for (const button of section.querySelectorAll("[data-pick]")) button.addEventListener("click", () => {
      this.pick(this.visible().slice(0, Number(button.dataset.pick)));
      this.ungroup();
    });
  }

  find(selector) { return this.section.querySelector(selector); }

  // Each picked row keeps its colour while others come and go.
  pick(rows) { this.slots = new Map(rows.map((row, slot) => [row, slot])); }

  look(slot) { return { colour: this.colours[slot % this.colours.length], dash: Math.floor(slot / this.colours.length) % 3 }; }

  toggle(line) {
    const row = Number(line.dataset.row), taken = new Set(this.slots.values());
    if (!this.slots.delete(row)) this.slots.set(row, [...Array(taken.size + 1).keys()].find((slot) => !taken.has(slot)));
    this.ungroup();
  }

  ungroup() {
    if (this.find("[data-group]")) this.find("[data-group]").value = "";
    this.draw();
  }

  change(control) {
    const visible = "filter" in control.dataset && this.visible();
    if (visible) this.pick(visible.length <= 16 ? visible : visible.slice(0, 8));
    this.draw();
  }

  // In the table's present order.
  visible() {
    const filters = [...this.section.querySelectorAll("[data-filter]")].filter((select) => select.value);
    const rows = [...this.table.tBodies[0].rows].map((line) => Number(line.dataset.row));
    return rows.filter((row) => filters.every((select) => this.keys[select.dataset.filter].places[row] == select.value));
  }

  groups(visible) {
    const key = this.keys[this.find("[data-group]")?.value];
    if (!key) return [...this.slots].map(([row, slot]) => ({ label: this.rows[row].label, rows: [row], slot }));
    // In part of a grid, compare the values only where the other keys are equal, if anywhere.
    const company = (row) => Object.values(this.keys).filter((other) => other != key).map((other) => other.places[row]).join();
    const values = new Set(visible.map((row) => key.places[row])).size, sizes = new Map();
    for (const row of visible) sizes.set(company(row), (sizes.get(company(row)) ?? 0) + 1);
    const matched = visible.filter((row) => sizes.get(company(row)) == values);
    this.isMatched = matched.length > 0;
    return key.labels
      .map((label, slot) => {
        const rows = (this.isMatched ? matched : visible).filter((row) => key.places[row] == slot);
        const lost = rows.reduce((sum, row) => sum + this.rows[row].lost, 0);
        return { label: lost ? `${label} (${lost} lost)` : label, rows, slot };
      })
      .filter((group) => group.rows.length);
  }

  chart(name, groups) {
    const frame = this.frames[name];
    const series = groups.flatMap(({ label, rows, slot }) => {
      const curves = rows.map((row) => this.rows[row].curves[name]).filter(Boolean);
      if (!curves.length) return [];
      const { x, mean, low, high } = averaged(curves);
      return [{ name: label, x, y: mean, low, high, style: "line", ...this.look(slot) }];
    });
    const linear = { ...frame.y, scale: "linear", limits: null, title: frame.y.title.replace(/, (sym)?log scale/, "") };
    return { ...frame, y: this.find("[data-linear]").checked ? linear : frame.y, series: [...series, ...frame.series] };
  }

  draw() {
    const visible = this.visible(), groups = this.groups(visible), isShown = new Set(visible);
    for (const line of this.table.tBodies[0].rows) {
      const row = Number(line.dataset.row), box = line.querySelector("input");
      line.hidden = !isShown.has(row);
      box.checked = this.slots.has(row);
      box.style.accentColor = box.checked ? this.look(this.slots.get(row)).colour : "";
    }
    if (this.find(".main")) this.drawCurves(groups, visible);
    if (this.find(".maps")) this.drawMaps();
  }

  drawCurves(groups, visible) {
    const metric = this.find("[data-metric]").value, key = this.find("[data-group]")?.value;
    const names = [metric, ...Object.keys(this.frames).filter((name) => name != metric)];
    this.section.querySelectorAll(".main, .others .chart").forEach((element, i) => {
      const chart = this.chart(names[i], groups);
      chart.series.some((series) => series.style == "line") ? draw(element, chart) : Plotly.purge(element);
    });
    const sizes = [...new Set(groups.map((group) => group.rows.length))];
    const what = key
      ? `Each curve is the mean of ${sizes.join(" or ")} of the table's rows. ${this.isMatched ? `The groups differ only in ${key}.` : "The groups differ in their other settings too, so no gap can be put down to this key."}`
      : `${groups.length} of the table's ${visible.length} rows are drawn. Click a row to add or remove it.`;
    const bands = groups.length > MOST_BANDS ? `Draw at most ${MOST_BANDS} to see their intervals.` : "A band is a 95% interval of the mean over seeds, point by point.";
    this.find(".drawn").textContent = `${what} ${bands}`;
  }

  drawMaps() {
    const rows = [...this.slots.keys()], mapped = rows.filter((row) => this.rows[row].maps.length).slice(0, 6);
    const home = this.find(".maps");
    home.querySelectorAll(".chart").forEach(Plotly.purge);
    home.replaceChildren();
    this.find(".maps-note").textContent = mapped.length < rows.length ? `${mapped.length} of the ${rows.length} picked rows are shown. For any other, use rlbench plot --kind policy.` : "";
    for (const chart of mapped.flatMap((row) => this.rows[row].maps)) {
      const figure = home.appendChild(document.createElement("figure"));
      const element = figure.appendChild(Object.assign(document.createElement("div"), { className: "chart" }));
      figure.appendChild(document.createElement("figcaption")).textContent = chart.caption;
      draw(element, chart);
    }
  }
}
