// Fits the page to paper, and puts it back afterwards. print.css has the rules.
// What has the class `screen-only` is left out, and so is a closed <details> without the class `printed-open`.

const PAPER_PX = 680; // within the margins of both A4 and Letter
const PRINTED_CHART_PX = 328; // two to a line
const LEAST_ZOOM = 0.8; // a table is shrunk this far to keep it in one part

/** Copies of a table that each fit the paper. Each repeats the columns that name a row. */
function paperCopies(table) {
  const sheet = Object.assign(document.createElement("div"), { className: "on-paper measured" });
  const whole = table.cloneNode(true);
  whole.removeAttribute("id");
  sheet.append(whole);
  document.body.append(sheet);
  const heads = [...(whole.rows[0]?.cells ?? [])];
  const widths_px = heads.map((head) => head.offsetWidth);
  const columns = [...heads.keys()];
  const names = columns.filter((column) => column === 0 || heads[column].matches(".name"));
  const zoom = Math.min(1, PAPER_PX / whole.offsetWidth);
  const parts = [[...names]];
  for (const column of columns.filter((column) => !names.includes(column))) {
    const width_px = parts.at(-1).reduce((sum_px, shown) => sum_px + widths_px[shown], widths_px[column]);
    if (zoom < LEAST_ZOOM && width_px > PAPER_PX && parts.at(-1).length > names.length) parts.push([...names]);
    parts.at(-1).push(column);
  }
  if (parts.length === 1) sheet.style.zoom = zoom;
  sheet.classList.remove("measured");
  sheet.replaceChildren(...parts.map((shown) => withColumns(whole, shown)));
  return sheet;
}

function withColumns(table, shown) {
  const copy = table.cloneNode(true);
  for (const row of copy.rows) row.replaceChildren(...[...row.cells].filter((_, column) => shown.includes(column)));
  return copy;
}

addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details.printed-open:not([open])");
  for (const details of closed) details.open = true;
  const tables = [...document.querySelectorAll(".scroll > table")].filter((table) => table.checkVisibility());
  const sheets = tables.map((table) => table.parentElement.insertAdjacentElement("beforebegin", paperCopies(table)));
  for (const [element, view] of VIEWS) if (element.dataset.chart) view.width(PRINTED_CHART_PX).runAsync();
  const restore = () => {
    for (const details of closed) details.open = false;
    for (const sheet of sheets) sheet.remove();
    requestAnimationFrame(() => dispatchEvent(new Event("resize")));
  };
  addEventListener("afterprint", restore, { once: true });
});
