// Shows the traces on the scan, and what is under the pointer.
const byId = id => document.getElementById(id);
const { box } = data;
const log = byId("log");

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// Points are [row, column].
function line(group, points, colour, width) {
  const path = byId(group).appendChild(document.createElementNS("http://www.w3.org/2000/svg", "path"));
  path.setAttribute("d", "M" + points.map(([row, column]) => `${column} ${row}`).join("L") + "h0");
  Object.assign(path.style, { stroke: colour, strokeWidth: width });
}

const share = rows => (100 * rows) / (box.bottom - box.top) + "%";

function spotOf(event) {
  const { left, top, width, height } = log.getBoundingClientRect();
  const row = box.top + ((event.clientY - top) / height) * (box.bottom - box.top);
  return [Math.floor(row), Math.floor(box.left + ((event.clientX - left) / width) * (box.right - box.left))];
}

function depthAt(row) {
  const { rows, depths } = data.ties;
  const below = rows.findIndex((tie, at) => at > 0 && (tie >= row || at === rows.length - 1));
  const along = (row - rows[below - 1]) / (rows[below] - rows[below - 1]);
  return depths[below - 1] + along * (depths[below] - depths[below - 1]);
}

function reading(curve, row) {
  const at = Math.max(0, curve.rows.findLastIndex(each => each <= row + 0.5));
  if (curve.values[at] === null) return `${curve.name} NULL`;
  const scale = curve.scales[curve.laps[at]];
  return `${curve.name} ${curve.values[at]} ${curve.unit} (${scale}; chance ${curve.chances[at]})`;
}

for (const edge of data.edges) line("traces", edge.rows.map((row, at) => [row, edge.columns[at]]), "#f0be00", 1);
data.curves.forEach((curve, index) => {
  // The pen lifts at a NULL and at a change of scale. Short paths keep a long log quick to scroll.
  let points = [];
  curve.columns.forEach((column, at) => {
    if (column !== null) points.push([curve.rows[at], column]);
    const lifts = (curve.columns[at + 1] ?? null) === null || curve.laps[at + 1] !== curve.laps[at];
    if (points.length && (lifts || points.length > 500)) {
      line("traces", points, curve.colour, curve.laps[at] ? 3 : 1.5);
      points = lifts ? [] : points.slice(-1);
    }
  });
  const bar = box.left + ((box.right - box.left) * (index + 0.5)) / 150;
  for (const gap of curve.gaps) line("traces", gap.map(row => [row, bar]), curve.colour, 5);
});
for (const [row, label] of data.labels) add(log, "span", { textContent: label }).style.top = share(row - box.top);
for (const link of document.querySelectorAll("a[data-rows]")) {
  const [top, bottom] = link.dataset.rows.split(" to ").map(Number);
  const mark = add(log, "i", { id: link.hash.slice(1) });
  Object.assign(mark.style, { top: share(top - box.top), height: share(bottom - top) });
}

log.addEventListener("pointermove", event => {
  const [row, column] = spotOf(event);
  const depth = data.ties ? `${depthAt(row).toFixed(1)} ${data.ties.unit}, ` : "";
  const readout = byId("readout");
  readout.value = [`${depth}row ${row}, column ${column}`, ...data.curves.map(c => reading(c, row))].join("\n");
  readout.hidden = false;
  readout.style.left = Math.max(0, Math.min(event.clientX + 16, innerWidth - readout.offsetWidth)) + "px";
  readout.style.top = Math.min(event.clientY + 20, innerHeight - readout.offsetHeight) + "px";
});
log.addEventListener("pointerleave", () => (byId("readout").hidden = true));
byId("zoom").addEventListener("input", ({ target }) => {
  const main = log.parentElement;
  const middle = (main.scrollTop + main.clientHeight / 2) / main.scrollHeight;
  log.style.width = 100 * target.value + "%";
  main.scrollTop = middle * main.scrollHeight - main.clientHeight / 2;
});
