// What lies under the vehicles at a time: streets, weather, coverage, districts, dead zones and sites.

const SIGN_SPACING_PX = 22;
const LEAST_LABELLED_PX = 22; // the radius of the room in a district
const LEAST_LABELLED_MAP_PX = 200;
const SHAPE_BOUNDS = new WeakMap();

class Ground {
  constructor(run) {
    Object.assign(this, { run, atlas: run.atlas, kept: {} });
  }

  draw(pen, view, time_s) {
    const { run } = this;
    const sky = run.skyAt(time_s);
    const coverage = this.atlas.later_coverage?.findLast(({ start_s }) => start_s <= time_s);
    const causes = [view.scale, view.centre_m, sky.start_s, coverage?.start_s];
    pen.background(this.kept, [view.width, view.height], causes, (own) => {
      own.rect([0, 0], view.width, view.height, COLOURS.ground);
      for (const outline of inView(this.atlas.buildings, view)) own.shape([outline], COLOURS.building);
      this.#drawSky(own, view, sky);
      for (const outline of inView(this.atlas.junctions, view)) own.shape([outline], COLOURS.road);
      for (const road of inView(this.atlas.roads, view)) own.lines([road], COLOURS.road, Math.max(1, 3.4 * view.scale));
      this.#drawCoverage(own, view, coverage?.mbps);
      this.#drawDistricts(own, view, sky);
      drawScale(own, view);
    });
    for (const { outline } of this.atlas.dead_zones.filter((zone) => isInForce(zone, time_s))) {
      pen.faded(0.2, () => pen.shape(view.project([outline]), COLOURS.out_of_coverage));
    }
  }

  /** The sites, as they are at this time. They go over the lines that join vehicles to them. */
  drawSites(pen, view, time_s) {
    const { sites } = this.atlas;
    const down = this.run.sitesDownAt(time_s);
    const isFew = sites.length <= 12 * view.zoom ** 2 || view.scale > 0.5;
    for (const site of sites.filter(({ at_m }) => at_m)) {
      const [x, y] = view.toScreen(site.at_m);
      const isDown = down.includes(site);
      drawSite(pen, [x, y], site.link, isDown, isFew ? 1 : 0.7);
      if (!isFew && !(isDown && down.length <= 12)) continue;
      const side = x < 0.7 * view.width ? 1 : -1;
      const style = { halo: "white", align: side > 0 ? "start" : "end", isBold: isDown };
      pen.text(isDown ? `${site.name} (down)` : site.name, [x + side * (isDown ? 12 : 8), y - 11], style);
    }
  }

  #drawSky(pen, view, { patches }) {
    const across = range(0, view.width + SIGN_SPACING_PX, SIGN_SPACING_PX);
    const [x0, y0] = view.toScreen([0, 0]).map((px) => px % SIGN_SPACING_PX); // so the signs move with the map
    const grid = range(-SIGN_SPACING_PX, view.height + SIGN_SPACING_PX, SIGN_SPACING_PX).flatMap((y) =>
      across.map((x) => [x0 + x, y0 + y]),
    );
    for (const [kind, rings_m] of Object.entries(patches)) {
      const rings = view.project(rings_m);
      pen.faded(DATA.sky_opacities[kind], () => pen.shape(rings, COLOURS[kind]));
      if (kind in DATA.weather_signs) pen.within(rings, () => pen.faded(0.6, () => drawWeather(pen, grid, kind)));
    }
  }

  #drawCoverage(pen, view, later_mbps) {
    const { coverage, coverage_spacing_m, coverage_steps_mbps } = this.atlas;
    const { overlaps } = view;
    const reach_px = Math.max(1, 0.75 * coverage_spacing_m * view.scale);
    const radius = reach_px > 7 ? 2.5 : reach_px; // large dots that stand apart would look like vehicles
    coverage.forEach(([x_m, y_m, first_mbps], point) => {
      if (!overlaps([x_m, y_m, x_m, y_m])) return;
      const mbps = later_mbps?.[point] ?? first_mbps;
      const shade = mbps ? COLOURS.coverage[after(coverage_steps_mbps, mbps)] : COLOURS.no_link;
      pen.dot(view.toScreen([x_m, y_m]), radius, shade);
    });
  }

  #drawDistricts(pen, view, { conditions }) {
    const { districts } = DATA.sky;
    for (const { rings } of districts) pen.lines(view.project(rings), COLOURS.quiet, 0.8, [5, 4]);
    districts.forEach(({ name, label_m, room_m }, district) => {
      if (room_m * view.scale < LEAST_LABELLED_PX || view.height < LEAST_LABELLED_MAP_PX) return;
      const [x, y] = view.toScreen(label_m);
      const style = { colour: COLOURS.quiet, align: "center", halo: "white" };
      pen.text(name, [x, y], { ...style, isBold: true });
      if (conditions[district]) pen.text(conditions[district], [x, y + 13], style);
    });
  }
}

/** Those of the shapes that can be seen, in pixels. */
function inView(shapes, view) {
  const { overlaps } = view;
  if (!SHAPE_BOUNDS.has(shapes)) SHAPE_BOUNDS.set(shapes, shapes.map(boundsOf));
  const bounds = SHAPE_BOUNDS.get(shapes);
  return view.project(shapes.filter((_, index) => overlaps(bounds[index])));
}

function drawScale(pen, { width, height, scale }) {
  const length_m = roundStep(width / scale / 14);
  pen.lines(segment([10, height - 8], [10 + length_m * scale, height - 8]), COLOURS.ink, 1.5);
  pen.text(`${number(length_m, 1)} m`, [10, height - 17], { halo: "white" });
}
