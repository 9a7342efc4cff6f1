// What the symbols mean. An entry is a `label`, and a `draw(pen, centre)` of its symbol.

const SYMBOL_PX = 18;

function groundLegend({ atlas }) {
  const patch = (kind, opacity) => (pen, at) => {
    pen.faded(opacity, () => pen.shape([placed(box([-7, -7], 14, 14), at)], COLOURS[kind]));
    if (kind in DATA.weather_signs) drawWeather(pen, [at], kind);
  };
  const shade = (colour) => (pen, at) => pen.dot(at, 6, colour);
  const site = (link, isDown) => (pen, at) => drawSite(pen, at, link, isDown, isDown ? 0.7 : 0.9);
  const has = (link) => atlas.sites.some((one) => one.link === link);
  const kinds = Object.keys(DATA.sky_opacities).filter((kind) => DATA.sky.spells.some(({ patches }) => patches[kind]));
  const steps = atlas.coverage_steps_mbps;
  const border = (pen, [x, y]) => pen.lines(segment([x - 7, y], [x + 7, y]), COLOURS.quiet, 1, [5, 4]);
  return [
    has("cell") && { label: "cell site", draw: site("cell", false) },
    has("rsu") && { label: "roadside unit", draw: site("rsu", false) },
    atlas.outages.length > 0 && { label: "site down", draw: site("rsu", true) },
    atlas.dead_zones.length > 0 && { label: "dead zone", draw: patch("out_of_coverage", 0.2) },
    { label: "district", draw: border },
    ...kinds.map((kind) => ({ label: kind, draw: patch(kind, DATA.sky_opacities[kind]) })),
    atlas.coverage.length > 0 && { label: "no link", draw: shade(COLOURS.no_link) },
    steps.length > 0 && { label: `upload under ${steps[0]} Mbit/s`, draw: shade(COLOURS.coverage[0]) },
    ...steps.map((step, index) => ({ label: `from ${step}`, draw: shade(COLOURS.coverage[index + 1]) })),
  ].filter(Boolean);
}

function fleetLegend({ changes }) {
  const occurring = new Set(changes.state);
  const states = changes.states.filter((_, code) => occurring.has(code));
  const dot = (state) => (pen, at) => pen.dot(at, 5.5, COLOURS[state], COLOURS.quiet);
  return [
    ...states.map((state) => ({ label: spaced(state), state, draw: dot(state) })),
    { label: "attempt lost", draw: (pen, at) => drawCross(pen, at, 4) },
  ];
}

function timelineLegend(run) {
  const bar =
    (width, height, colour) =>
    (pen, [x, y]) =>
      pen.rect([x - width / 2, y - height / 2], width, height, colour);
  return [
    ...fleetLegend(run),
    { label: "aggregation", draw: bar(2, 12, COLOURS.aggregated) },
    run.atlas?.outages.length > 0 && { label: "a site is down", draw: bar(14, 2, COLOURS.ink) },
  ].filter(Boolean);
}

/** Fills a list of the page. A state gets a place for the number of vehicles in it. */
function listLegend(list, entries) {
  for (const { label, state, draw } of entries) {
    const item = list.appendChild(document.createElement("li"));
    const pen = new SvgPen(SYMBOL_PX, SYMBOL_PX);
    draw(pen, [SYMBOL_PX / 2, SYMBOL_PX / 2]);
    item.append(pen.svg, label);
    if (state) item.appendChild(document.createElement("b")).dataset.state = state;
  }
}

/** For a picture of this width: the legend's `height`, and what draws it from a top edge. */
function laidOutLegend(entries, width) {
  let [x, y] = [0, SYMBOL_PX / 2];
  const places = entries.map(({ label }) => {
    const needs_px = SYMBOL_PX + 14 + 6.2 * label.length;
    if (x > 0 && x + needs_px > width) [x, y] = [0, y + SYMBOL_PX];
    x += needs_px;
    return [x - needs_px + SYMBOL_PX / 2 + 4, y];
  });
  const draw = (pen, top) =>
    placed(places, [0, top]).forEach((at, index) => {
      entries[index].draw(pen, at);
      pen.text(entries[index].label, [at[0] + SYMBOL_PX / 2 + 2, at[1]]);
    });
  return { height: y + SYMBOL_PX / 2, draw };
}
