// The map of the fleet at one time.

const MOST_CROSSES = 200;
const MOST_LARGE_DOTS = 150;

class FleetMap {
  constructor(run) {
    Object.assign(this, { run, ground: new Ground(run) });
  }

  /** Draws the moment, as the Player gives it. Returns what can be clicked: each `vehicle` or `attempt`, and where. */
  draw(pen, view, { time_s, markedFor_s, chosen, vehicle }) {
    const radius = rounded(Math.min(5.5, (this.run.vehicles > MOST_LARGE_DOTS ? 3 : 5) * Math.sqrt(view.zoom)), 1);
    const shown = this.run
      .fleetAt(time_s)
      .filter((one) => one.at_m && (one.state !== "parked" || one.vehicle === vehicle))
      .map((one) => ({ ...one, at: view.toScreen(one.at_m) }));
    this.ground.draw(pen, view, time_s);
    this.#drawLinks(pen, view, shown, time_s, radius);
    this.ground.drawSites(pen, view, time_s);
    if (chosen && chosen.start_s <= time_s && time_s <= chosen.end_s + markedFor_s) {
      pen.lines(view.project(this.run.route(chosen.vehicle, chosen.start_s, chosen.end_s)), COLOURS.ink, 1.5);
      const at_m = this.run.position(chosen.vehicle, Math.min(time_s, chosen.end_s));
      if (at_m) pen.faded(0.25, () => pen.dot(view.toScreen(at_m), radius + 8, COLOURS.quiet, COLOURS.ink));
    }
    this.#drawVehicles(pen, shown, radius);
    const found = shown.find((one) => one.vehicle === vehicle);
    if (found) drawFound(pen, found);
    return [...this.#drawLosses(pen, view, time_s, markedFor_s, radius), ...shown];
  }

  #drawLinks(pen, view, shown, time_s, radius) {
    const { run } = this;
    const direct = run.directTransfersAt(time_s);
    const peers = new Set(direct.flat());
    const usesSite = ({ state, vehicle }) => BUSY.includes(state) && !run.isPeersOnly && !peers.has(vehicle);
    const linked = shown.filter(({ site }) => site?.at_m);
    const link = ({ at, site }) => segment(at, view.toScreen(site.at_m));
    pen.faded(run.vehicles > MOST_LARGE_DOTS ? 0.4 : 0.8, () => {
      for (const one of linked) if (!usesSite(one)) pen.lines(link(one), COLOURS.link, 0.7);
    });
    for (const one of linked) if (usesSite(one)) pen.lines(link(one), COLOURS[one.state], radius > 3 ? 1.8 : 1);
    for (const pair of direct) {
      const ends = pair.map((vehicle) => run.position(vehicle, time_s));
      if (ends.every(Boolean)) pen.lines(view.project([ends]), COLOURS.uploading, radius / 2.6);
    }
  }

  /** The waiting ones are smaller, and lie below the rest. */
  #drawVehicles(pen, shown, radius) {
    for (const isIdle of [true, false]) {
      const [size, edge] = isIdle ? [radius * 0.7, COLOURS.quiet] : [radius, COLOURS.ink];
      for (const { at, state } of shown) {
        if ((state === "waiting") !== isIdle) continue;
        pen.stamp(at, state + size, (own, centre) => own.dot(centre, size, COLOURS[state], edge));
      }
    }
  }

  #drawLosses(pen, view, time_s, markedFor_s, radius) {
    const { run } = this;
    const losses = after(run.lost_s, time_s);
    return range(Math.max(losses - MOST_CROSSES, after(run.lost_s, time_s - markedFor_s)), losses).flatMap((index) => {
      const attempt = run.lost[index];
      const at_m = run.position(run.attempts.vehicle[attempt], run.lost_s[index]);
      if (!at_m) return [];
      const at = view.toScreen(at_m);
      pen.faded(Math.min(1, 3 - (3 * (time_s - run.lost_s[index])) / markedFor_s), () => drawCross(pen, at, radius));
      return [{ attempt, at }];
    });
  }
}

/** A ring and a name for the vehicle that was searched for. */
function drawFound(pen, { vehicle, at }) {
  const ring = range(0, 25).map((step) => [Math.cos((step * Math.PI) / 12), Math.sin((step * Math.PI) / 12)]);
  pen.lines([placed(ring, at, 11)], COLOURS.aggregated, 2.5);
  pen.text(`vehicle ${vehicle}`, [at[0], at[1] + 21], { align: "center", isBold: true, halo: "white" });
}

/** The target nearest to a point. A cross lies over its vehicle, so it wins when the point is on it. */
function targetAt(targets, [x, y]) {
  const distance = ({ at }) => Math.hypot(at[0] - x, at[1] - y);
  const near = targets.filter((target) => distance(target) < 14).sort((a, b) => distance(a) - distance(b));
  return near.find((target) => "attempt" in target && distance(target) < 6) ?? near[0];
}
