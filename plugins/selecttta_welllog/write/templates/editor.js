// Turns clicks into lines of the settings, in the notation of the flags, and saves them for `replay`.
const LISTS = {
  depth: "ROW=DEPTH",
  backup: "NAME:LEFT:RIGHT",
  pick: "NAME@ROW=X",
  erase: "NAME@TOP:BOTTOM",
  draw: "NAME@ROW=X,ROW=X",
  lap: "NAME@TOP:BOTTOM=main",
};
let settings = data.settings;
for (const key in LISTS) settings[key] = [settings[key] ?? []].flat();
const earlier = [];
let clicks = [];

const named = text => `${byId("curve").value}@${text}`;
const spots = points => points.map(point => point.join("=")).join(",");
const rows = points => points.map(([row]) => row).sort((a, b) => a - b).join(":");
const numbersIn = text => (text.match(/-?[\d.]+/g) ?? []).map(Number);
const lap = scale => ({
  clicks: 2,
  hint: `Click the top and the bottom of a stretch that is on the ${scale} scale.`,
  use: points => settings.lap.push(named(`${rows(points)}=${scale}`)),
});
const TOOLS = {
  pick: {
    clicks: 1,
    hint: "Click the curve where it is wrong or NULL, away from crossings.",
    use: points => settings.pick.push(named(spots(points))),
  },
  erasure: {
    clicks: 2,
    hint: "Click the top and the bottom of a stretch that is to be NULL.",
    use: points => settings.erase.push(named(rows(points))),
  },
  drawing: {
    hint: "Click points along the curve, and the last one twice.",
    use: points => settings.draw.push(named(spots(points))),
  },
  "main scale": lap("main"),
  "backup scale": lap("backup"),
  tie: {
    clicks: 1,
    anyCurve: true,
    hint: "Click a depth line, at the middle of the first track, and type its depth.",
    use([[row]]) {
      const depth = prompt(`The depth at row ${row}`);
      if (depth?.trim()) settings.depth.push(`${row}=${depth.trim()}`);
    },
  },
  edges: {
    clicks: 2,
    anyCurve: true,
    hint: "Click a track's left edge and its right edge. They replace those of a track that is there.",
    use(points) {
      const [left, right] = points.map(([, column]) => column).sort((a, b) => a - b);
      const holds = ([from, to]) => from < (left + right) / 2 && (left + right) / 2 < to;
      const there = settings.track.find(({ track }) => holds(numbersIn(track[0] ?? "")));
      const track = [`${left}:${right}@${points[0][0]}`];
      if (there) there.track = track;
      else settings.track.push({ track, curve: [] });
    },
  },
};
const tool = () => TOOLS[document.querySelector("#tools :checked").value];
const say = text => (byId("hint").textContent = text);

function field(parent, owner, key, placeholder) {
  const text = add(add(parent, "label", { textContent: key }), "textarea", { name: key, placeholder, rows: 2 });
  text.value = owner[key].join("\n");
  text.addEventListener("input", () => {
    owner[key] = text.value.split("\n").map(entry => entry.trim()).filter(Boolean);
    showMarks();
  });
}

function showFields() {
  byId("fields").replaceChildren();
  settings.track.forEach((track, index) => {
    const group = add(byId("fields"), "fieldset");
    add(group, "legend", { textContent: `Track ${index + 1}` });
    field(group, track, "track", "X0:X1@ROW");
    field(group, track, "curve", "GR:gAPI:0:150 (a track with no curve is left out)");
  });
  for (const [key, form] of Object.entries(LISTS)) field(byId("fields"), settings, key, form);
  showMarks();
}

function showMarks() {
  const chosen = byId("curve").value;
  const names = settings.track.flatMap(({ curve }) => curve.map(text => text.split(":")[0]));
  byId("curve").replaceChildren(...names.map(name => new Option(name, name, false, name === chosen)));
  byId("marks").replaceChildren();
  const mark = (points, colour, width) => points.flat().every(Number.isFinite) && line("marks", points, colour, width);
  const across = (row, colour) => mark([[row, box.left], [row, box.right]], colour, 1);
  const after = text => numbersIn(text.split("@")[1] ?? "");
  for (const [left, right, row] of settings.track.flatMap(({ track }) => track.map(numbersIn))) {
    for (const column of [left, right]) mark([[row ?? box.top, column]], "#f0be00", 12);
  }
  for (const [row] of settings.depth.map(numbersIn)) across(row, "#08f");
  for (const [key, colour] of [["erase", "#8886"], ["lap", "#0a86"]]) {
    const middle = (box.left + box.right) / 2;
    for (const ends of settings[key].map(after)) {
      ends.forEach(row => across(row, colour));
      mark(ends.map(row => [row, middle]), colour, 4);
    }
  }
  for (const text of [...settings.pick, ...settings.draw]) {
    const points = (text.split("@")[1] ?? "").split(",").map(numbersIn);
    if (points.every(point => point.length === 2)) mark(points, "#000a", points.length > 1 ? 2 : 9);
  }
  for (const point of clicks) mark([point], "#f0f", 7);
}

for (const name in TOOLS) {
  const label = add(byId("tools"), "label");
  const checked = name === (data.ties ? "pick" : "tie");
  add(label, "input", { type: "radio", name: "tool", value: name, checked });
  label.append(name);
}
byId("tools").addEventListener("change", () => {
  clicks = [];
  say(tool().hint);
  showMarks();
});
log.addEventListener("click", event => {
  if (!tool().anyCurve && !byId("curve").value) return say("First type a curve under its track, below.");
  const spot = spotOf(event);
  const again = String(spot) === String(clicks.at(-1));
  if (!again) clicks.push(spot);
  if (clicks.length === tool().clicks || (again && clicks.length > 1)) {
    earlier.push(structuredClone(settings));
    tool().use(clicks);
    clicks = [];
  }
  say(tool().hint);
  showFields();
});
byId("undo").addEventListener("click", () => {
  if (!clicks.pop()) settings = earlier.pop() ?? settings;
  showFields();
});
byId("save").addEventListener("click", () => {
  const track = settings.track.filter(each => each.track.length && each.curve.length);
  if (!track.length) return say("Give a track its edges and a curve first.");
  if (settings.depth.length < 2) return say("Click two depth ties first.");
  if (!byId("unit").value) return say("Choose the unit of the depths first.");
  const saved = { ...settings, track, depth_unit: byId("unit").value };
  // The browser chooses where the file goes, so its paths must hold from anywhere.
  for (const key of data.paths) {
    const { pathname } = new URL(saved[key].split("/").map(encodeURIComponent).join("/"), location.href);
    saved[key] = decodeURIComponent(pathname).replace(/^\/(?=\w:)/, "");
  }
  const download = saved.out.split("/").pop().replace(/\.\w+$/, ".json");
  const href = URL.createObjectURL(new Blob([JSON.stringify(saved, null, 2)], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download }).click();
  say(`Now run: selecttta replay ${download}`);
});
byId("unit").value = settings.depth_unit ?? "";
say(tool().hint);
showFields();
