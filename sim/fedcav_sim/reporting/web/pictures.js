// The map and the timeline as pictures to take away: as files, and on paper.

const PICTURE_PX = 760;
const MAP_HEIGHT_PX = 500;
const MOST_PNG_PX = 16_000; // about the longest canvas that browsers allow
const PRINTED_ROWS = 70;

/** A picture is a `width`, a `height` and a `draw(pen)`. This one has a title and a legend below what `draw` draws. */
function captioned(width, height, title, entries, draw) {
  const legend = laidOutLegend(entries, width);
  const whole = height + 28 + legend.height;
  const drawAll = (pen) => {
    pen.rect([0, 0], width, whole, "white");
    pen.within([box([0, 0], width, height)], () => draw(pen));
    pen.text(title, [6, height + 13], { isBold: true });
    legend.draw(pen, height + 24);
  };
  return { width, height: whole, draw: drawAll };
}

function mapPicture({ run, map, viewport, moment }, width) {
  const view = viewport.resized(width, MAP_HEIGHT_PX);
  const entries = [...fleetLegend(run), ...groundLegend(run)];
  return captioned(width, MAP_HEIGHT_PX, `At ${seconds(moment.time_s)}`, entries, (pen) => map.draw(pen, view, moment));
}

/** The rows of the vehicles from `first` up to `last`, over the time that is on the screen. */
function timelinePicture({ run, timeline, moment }, width, first = 0, last = run.vehicles) {
  const frame = { width, height: timeline.heightOf(last - first), scrolled_px: first * timeline.row_px };
  const title = `Vehicles ${first} to ${last - 1}`;
  return captioned(width, frame.height, title, timelineLegend(run), (pen) => timeline.draw(pen, frame, moment));
}

function mapTable({ run, time_s }) {
  const row = ({ vehicle, state, site, at_m }) => {
    const [x_m, y_m] = at_m?.map((value) => rounded(value, 2)) ?? [];
    return [rounded(time_s, 6), vehicle, DATA.devices[vehicle], x_m, y_m, state, site?.name];
  };
  return [["time_s", "vehicle", "device", "x_m", "y_m", "state", "site"], ...run.fleetAt(time_s).map(row)];
}

function timelineTable({ run, timeline: { from_s, span_s } }) {
  const lines = [["vehicle", "from_s", "until_s", "state", "site"]];
  for (const vehicle of range(0, run.vehicles)) {
    run.eachStretch(vehicle, from_s, from_s + span_s, (start_s, end_s, state, site) => {
      const span = [start_s, end_s].map((time_s) => rounded(time_s, 6));
      if (end_s > start_s) lines.push([vehicle, ...span, run.changes.states[state], run.atlas?.sites[site]?.name]);
    });
  }
  return lines;
}

function asSvg({ width, height, draw }) {
  const pen = new SvgPen(width, height);
  draw(pen);
  return String(pen);
}

function asCanvas({ width, height, draw }, ratio) {
  const pen = new CanvasPen(document.createElement("canvas"), width, height, Math.min(ratio, MOST_PNG_PX / height));
  draw(pen);
  return pen.canvas;
}

function offerPictures(player) {
  const offer = (name, element, picture, table) =>
    offerDownloads(element, name, {
      SVG: ["svg", () => asSvg(picture(player, PICTURE_PX))],
      PNG: ["png", () => new Promise((done) => asCanvas(picture(player, PICTURE_PX), PNG_SCALE).toBlob(done))],
      Data: ["csv", () => csvText(table(player))],
    });
  if (player.map) offer("map", byId("situation"), mapPicture, mapTable);
  offer("timeline", byId("timeline"), timelinePicture, timelineTable);

  // On paper the timeline cannot scroll, so it has every vehicle, in pieces that each fit a sheet.
  addEventListener("beforeprint", () => {
    const { vehicles } = player.run;
    const piece = (first) => timelinePicture(player, PAPER_PX, first, Math.min(vehicles, first + PRINTED_ROWS));
    const paper = (picture) => asCanvas(picture, 2);
    if (player.map) byId("printed-map").replaceChildren(paper(mapPicture(player, PAPER_PX)));
    byId("printed-timeline").replaceChildren(...range(0, vehicles, PRINTED_ROWS).map(piece).map(paper));
  });
  addEventListener("afterprint", () => {
    for (const id of ["printed-map", "printed-timeline"]) byId(id).replaceChildren();
  });
}
