// Unpacks the page's data and Plotly, and brings its tables and charts to life.

function sortable(table) {
  // Numbers come first, then words; an empty cell is always last.
  const valueOf = (text) => (/^-?\d/.test(text) ? parseFloat(text.replaceAll(",", "")) : text);
  for (const button of table.tHead.querySelectorAll("button")) button.addEventListener("click", () => {
    const head = button.parentElement, sign = head.ariaSort == "ascending" ? -1 : 1;
    for (const other of head.parentElement.cells) other.ariaSort = null;
    head.ariaSort = sign > 0 ? "ascending" : "descending";
    const lines = [...table.tBodies[0].rows].map((line) => ({ line, value: valueOf(line.cells[head.cellIndex].textContent) }));
    const order = (a, b) => (typeof a).localeCompare(typeof b) || (a > b) - (a < b);
    lines.sort((a, b) => (a.value == "–") - (b.value == "–") || sign * order(a.value, b.value));
    table.tBodies[0].append(...lines.map(({ line }) => line));
  });
}

function signpost(box) {
  const ways = [];
  if (box.scrollLeft + box.clientWidth < box.scrollWidth - 2) ways.push("columns →");
  if (box.scrollTop + box.clientHeight < box.scrollHeight - 2) ways.push("rows ↓");
  const sign = box.previousElementSibling;
  sign.textContent = ways.length ? `Scroll the table for more ${ways.join(" and ")}` : sign.textContent && "\u00a0";
}

async function unpack(id) {
  const text = atob(document.getElementById(id).textContent), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

async function start() {
  document.querySelectorAll("table.sortable").forEach(sortable);
  const boxes = document.querySelectorAll(".scroll");
  for (const box of boxes) signpost(box), box.addEventListener("scroll", () => signpost(box));
  const [library, text] = await Promise.all([unpack("library"), unpack("data")]);
  document.head.appendChild(document.createElement("script")).textContent = library;
  const { charts, explorers, colours } = JSON.parse(text);
  const jobs = [...document.querySelectorAll("[data-explorer], [data-chart]")].map((element) => {
    if (element.dataset.chart) return () => draw(element, charts[element.dataset.chart]);
    const explorer = new Explorer(element, explorers[element.dataset.explorer], colours);
    return () => explorer.draw();
  });

  let width = innerWidth;
  const redraw = () => (jobs.forEach((job) => job()), boxes.forEach(signpost));
  addEventListener("resize", () => innerWidth != width && ((width = innerWidth), redraw()));
  addEventListener("beforeprint", () => {
    document.querySelectorAll("details").forEach((details) => (details.open = true));
    document.body.style.width = "660px"; // fits A4 and Letter
    redraw();
  });
  addEventListener("afterprint", () => ((document.body.style.width = ""), redraw()));
  for (const job of jobs) job(), await new Promise((resume) => setTimeout(resume)); // the page answers meanwhile
  document.body.dataset.ready = "true";
}

start();
