// Buttons that save a chart or a table as a file.

const PNG_SCALE = 3;

/** Puts a row of buttons after the element. `files` has, for each button's text, a suffix and what makes the content. */
function offerDownloads(element, name, files) {
  if (element.nextElementSibling?.matches(".downloads")) element.nextElementSibling.remove();
  const row = Object.assign(document.createElement("div"), { className: "downloads" });
  row.append("Save as");
  for (const [text, [suffix, content]] of Object.entries(files)) {
    const button = Object.assign(document.createElement("button"), { textContent: text, title: `${name}.${suffix}` });
    button.onclick = async () => saveFile(button.title, await content());
    row.append(button);
  }
  element.after(row);
}

function saveFile(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function offerChart(element, spec, view) {
  offerDownloads(element, element.dataset.chart ?? element.id, {
    SVG: ["svg", () => view.toSVG()],
    PNG: ["png", () => view.toCanvas(PNG_SCALE).then((canvas) => new Promise((done) => canvas.toBlob(done)))],
    Data: ["csv", () => csvText(chartTable(spec, view))],
  });
}

/** A header and a line for each of a chart's rows. The columns are those of its tooltips, or else all that it has. */
function chartTable(spec, view) {
  const layers = spec.layer ?? [spec];
  const tipped = layers.filter((layer) => layer.encoding?.tooltip);
  const { values, name } = (tipped[0] ?? layers.at(-1)).data ?? spec.data;
  const rows = values ?? view.data(name);
  const titles = tipped.length
    ? new Map(tipped.flatMap((layer) => layer.encoding.tooltip).map(({ field, title }) => [field, title ?? field]))
    : new Map(Object.keys(rows[0] ?? {}).map((field) => [field, field]));
  return [[...titles.values()], ...rows.map((row) => [...titles.keys()].map((field) => row[field]))];
}

/** Text that a spreadsheet would run as a formula gets a leading apostrophe, as in results/folder.py. */
function csvText(lines) {
  const cell = (value) => {
    if (typeof value !== "string") return value ?? "";
    const text = value.replace(/^(?=[=+\-@\t\r'])/, "'");
    return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  return lines.map((line) => `${line.map(cell).join(",")}\n`).join("");
}
