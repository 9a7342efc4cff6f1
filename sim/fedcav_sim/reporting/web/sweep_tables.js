// The tables of a comparison's page: their downloads, and the columns that stay in view.

const MOST_PINNED_SHARE = 0.6; // of a table's visible width

function offerTables() {
  for (const [name, { lines, latex }] of Object.entries(DATA.tables)) {
    const files = { CSV: ["csv", () => csvText(lines)], LaTeX: ["tex", () => latex] };
    offerDownloads(byId(`${name}-table`).parentElement, `${name}-table`, files);
  }
}

/** Pins the columns that name a row, from the first, while they leave room to read the rest. */
function pinNames() {
  const resized = new ResizeObserver((entries) => entries.forEach(({ target }) => pin(target.firstElementChild)));
  for (const frame of document.querySelectorAll(".scroll")) resized.observe(frame);
}

function pin(table) {
  const widths_px = [...table.querySelectorAll("th.name")].map((head) => head.getBoundingClientRect().width);
  const room_px = MOST_PINNED_SHARE * table.parentElement.clientWidth;
  let left_px = 0;
  widths_px.forEach((width_px, column) => {
    const fits = column === 0 || left_px + width_px <= room_px;
    for (const row of table.rows) row.cells[column].style.left = fits ? `${left_px}px` : "";
    left_px += width_px;
  });
}
