// The map: the ground, which is drawn once for each view, and over it the fleet or one attempt's route.

const MOST_CROSSES = 200;

class MapView {
  constructor(canvas, run) {
    Object.assign(this, { canvas, run, ground: document.createElement("canvas"), targets: [] });
    this.fit(run.atlas.bounds_m);
  }

  fit([west, south, east, north]) {
    Object.assign(this, {
      centre_m: [(west + east) / 2, (south + north) / 2],
      size_m: [east - west, north - south],
      zoom: 1,
    });
  }

  zoomBy(factor) {
    this.zoom = Math.min(64, Math.max(1, this.zoom * factor));
    if (this.zoom === 1) this.fit(this.run.atlas.bounds_m);
  }

  pan(dx, dy) {
    this.centre_m = [this.centre_m[0] - dx / this.scale, this.centre_m[1] + dy / this.scale];
  }

  toScreen = ([x_m, y_m]) => [
    this.width / 2 + (x_m - this.centre_m[0]) * this.scale,
    this.height / 2 - (y_m - this.centre_m[1]) * this.scale,
  ];

  project(shapes) {
    return shapes.map((points) => points.map(this.toScreen));
  }

  /** The vehicle or lost attempt drawn nearest to a point. */
  targetAt([x, y]) {
    const distance = ({ at }) => Math.hypot(at[0] - x, at[1] - y);
    return this.targets.filter((target) => distance(target) < 14).sort((a, b) => distance(a) - distance(b))[0];
  }

  drawFleet(time_s, markedFor_s, chosen) {
    const { run } = this,
      { changes, atlas, flows } = run,
      context = this.begin(time_s);
    const radius = Math.min(5.5, (run.vehicles > 150 ? 3 : 5) * Math.sqrt(this.zoom)),
      shown = [];
    for (let vehicle = 0; vehicle < run.vehicles; vehicle++) {
      const row = run.changeAt(vehicle, time_s),
        name = changes.states[changes.state[row]],
        at_m = run.position(vehicle, time_s);
      if (at_m && name !== "parked")
        shown.push({ vehicle, name, at: this.toScreen(at_m), site: atlas.sites[changes.site[row]] });
    }
    const linked = shown.filter(({ site }) => site?.at_m),
      link = ({ at, site }) => [at, this.toScreen(site.at_m)];
    const direct = run
      .flowsWithin(time_s - flows.period_s + 1e-6, time_s)
      .filter((row) => flows.peer[row] >= 0)
      .map((row) => [flows.vehicle[row], flows.peer[row]]);
    const peers = new Set(direct.flat()),
      usesSite = ({ name, vehicle }) => BUSY.includes(name) && !run.isPeersOnly && !peers.has(vehicle);
    context.globalAlpha = run.vehicles > 150 ? 0.4 : 0.8;
    for (const one of linked) if (!usesSite(one)) stroke(context, [link(one)], COLOURS.link, 0.7);
    context.globalAlpha = 1;
    for (const one of linked) if (usesSite(one)) stroke(context, [link(one)], COLOURS[one.name], radius > 3 ? 1.8 : 1);
    for (const pair of direct) {
      const ends = pair.map((vehicle) => run.position(vehicle, time_s));
      if (ends.every(Boolean)) stroke(context, [ends.map(this.toScreen)], COLOURS.uploading, radius / 2.6);
    }
    this.drawSites(context, time_s, time_s);
    if (chosen && chosen.start_s <= time_s && time_s <= chosen.end_s + markedFor_s) {
      stroke(context, this.project(run.route(chosen.vehicle, chosen.start_s, chosen.end_s)), COLOURS.ink, 1.5);
      const at_m = run.position(chosen.vehicle, Math.min(time_s, chosen.end_s));
      if (at_m) dot(context, this.toScreen(at_m), radius + 8, "#1D232922", COLOURS.ink);
    }
    for (const isIdle of [true, false]) {
      const [size, edge] = isIdle ? [radius * 0.7, "#59636E"] : [radius, COLOURS.ink];
      for (const { at, name } of shown) {
        if ((name === "waiting") === isIdle)
          stamp(context, at, name + size, (own, centre) => dot(own, centre, size, COLOURS[name], edge));
      }
    }
    this.targets = shown;
    const losses = after(run.lost_s, time_s);
    for (const index of range(Math.max(losses - MOST_CROSSES, after(run.lost_s, time_s - markedFor_s)), losses)) {
      const attempt = run.lost[index],
        at_m = run.position(run.attempts.vehicle[attempt], run.lost_s[index]);
      if (!at_m) continue;
      context.globalAlpha = Math.min(1, 3 - (3 * (time_s - run.lost_s[index])) / markedFor_s);
      cross(context, this.toScreen(at_m), radius);
      this.targets.push({ attempt, at: this.toScreen(at_m) });
    }
    context.globalAlpha = 1;
  }

  /** One attempt's route in the colours of its states, with the sites that served it. */
  drawRoute(row, isLost) {
    const { run } = this,
      { vehicle, start_s, end_s } = row,
      trips = run.route(vehicle, start_s, end_s),
      whole = trips.flat(),
      legs = [];
    run.eachStretch(vehicle, start_s, end_s, (from_s, to_s, state) => {
      legs.push({ lines: run.route(vehicle, from_s, to_s), colour: run.colours[state] });
    });
    const served = [...run.sitesUsed(row)]
      .map(([site, time_s]) => [run.position(vehicle, time_s), site.at_m])
      .filter((ends) => ends.every(Boolean));
    const within = [...whole, ...served.flat()],
      [xs, ys] = [0, 1].map((axis) => within.map((point) => point[axis]));
    const [[west, east], [south, north]] = [xs, ys].map((own) => [Math.min(...own), Math.max(...own)]),
      room_m = 45 + 0.1 * (north - south);
    this.fit(within.length ? [west - room_m, south - room_m, east + room_m, north + room_m] : run.atlas.bounds_m);
    const context = this.begin(end_s);
    stroke(context, this.project(served), "#59636E", 0.8);
    stroke(context, this.project(trips), COLOURS.ink, 5.5);
    for (const { lines, colour } of legs) stroke(context, this.project(lines), colour, 4);
    this.drawSites(context, start_s, end_s);
    if (!whole.length) return;
    dot(context, this.toScreen(whole[0]), 4, "white", COLOURS.ink);
    if (isLost) cross(context, this.toScreen(whole.at(-1)), 5);
    else dot(context, this.toScreen(whole.at(-1)), 5, COLOURS.aggregated, "white");
  }

  begin(time_s) {
    const { clientWidth: width, clientHeight: height } = this.canvas,
      context = surface(this.canvas);
    Object.assign(this, {
      width,
      height,
      scale: this.zoom * Math.min(width / this.size_m[0], height / this.size_m[1]),
    });
    const view = String([width, height, this.scale, this.centre_m]);
    if (view !== this.groundView) this.drawGround();
    this.groundView = view;
    context.drawImage(this.ground, 0, 0, width, height);
    for (const zone of this.run.atlas.dead_zones) {
      if (overlaps(zone, time_s, time_s))
        fill(context, zone.outline.map(this.toScreen), `${COLOURS.out_of_coverage}33`);
    }
    return context;
  }

  drawGround() {
    const { atlas } = this.run,
      { width, height, scale } = this,
      context = surface(this.ground, width, height);
    const isVisible = (points) =>
      ![([x]) => x < -9, ([x]) => x > width + 9, ([, y]) => y < -9, ([, y]) => y > height + 9].some((beyond) =>
        points.every(beyond),
      );
    const visible = (shapes) => this.project(shapes).filter(isVisible);
    Object.assign(context, { fillStyle: COLOURS.ground }).fillRect(0, 0, width, height);
    for (const outline of visible(atlas.buildings)) fill(context, outline, COLOURS.building);
    for (const outline of visible(atlas.junctions)) fill(context, outline, COLOURS.road);
    for (const road of visible(atlas.roads)) stroke(context, [road], COLOURS.road, Math.max(1, 3.4 * scale));
    const radius = Math.max(1, 0.75 * atlas.coverage_spacing_m * scale);
    for (const point of atlas.coverage) {
      const shade = point[2] ? COLOURS.coverage[after(atlas.coverage_steps_mbps, point[2])] : COLOURS.no_link;
      dot(context, this.toScreen(point), Math.min(radius, 7), shade);
    }
    const length_m = roundStep(width / scale / 14);
    stroke(
      context,
      [
        [
          [10, height - 8],
          [10 + length_m * scale, height - 8],
        ],
      ],
      COLOURS.ink,
      1.5,
    );
    Object.assign(context, { fillStyle: COLOURS.ink }).fillText(`${number(length_m)} m`, 10, height - 13);
  }

  drawSites(context, from_s, to_s) {
    const { sites, outages } = this.run.atlas,
      isFew = sites.length <= 12 * this.zoom ** 2 || this.scale > 0.5;
    sites.forEach(({ name, link, at_m }, site) => {
      if (!at_m) return;
      const [x, y] = this.toScreen(at_m),
        size = isFew ? 1 : 0.7;
      const corners =
        link === "cell"
          ? [
              [0, -8],
              [7, 5],
              [-7, 5],
            ]
          : [
              [-4, -4],
              [4, -4],
              [4, 4],
              [-4, 4],
            ];
      const isDown = outages.some((outage) => outage.site === site && overlaps(outage, from_s, to_s));
      fill(
        context,
        corners.map(([dx, dy]) => [x + dx * size, y + dy * size]),
        isDown ? COLOURS.out_of_coverage : "white",
      );
      Object.assign(context, { strokeStyle: COLOURS.ink, lineWidth: 1.4 }).stroke();
      if (isFew)
        Object.assign(context, { fillStyle: COLOURS.ink }).fillText(isDown ? `${name} (down)` : name, x + 8, y - 7);
    });
  }
}

function overlaps({ start_s, end_s }, from_s, to_s) {
  return start_s <= to_s && from_s < (end_s ?? Infinity);
}
