// Answers questions about the run: who was where, doing what, at a given time.

const BUSY = ["downloading", "uploading"];

class Run {
  static async load() {
    const packed = [DATA.attempts, DATA.replay, DATA.progress];
    return new Run(...(await Promise.all(packed.map((base64) => (base64 ? unpack(base64) : {})))));
  }

  constructor(tables, replay, progress) {
    ({ legs: this.legs, cutoffs: this.cutoffs } = progress);
    ({ atlas: this.atlas, tracks: this.tracks, flows: this.flows } = replay);
    this.changes = replay.changes ?? tables.changes;
    this.aggregations_s = tables.aggregations_s;
    this.isPeersOnly = this.flows?.peer.length > 0 && this.flows.peer.every((peer) => peer >= 0);
    this.vehicles = DATA.devices.length;
    this.firstChange = Array.from({ length: this.vehicles + 1 }, (_, vehicle) =>
      after(this.changes.vehicle, vehicle - 1),
    );
    this.columns = tables.columns.map(({ name }) => name);
    this.attempts = Object.fromEntries(
      tables.columns.map(({ name, scale, labels }, index) => {
        const values = tables.column[index];
        return [name, labels ? Array.from(values, (code) => labels[code] ?? "") : values.map((value) => value / scale)];
      }),
    );
    const { vehicle, end_s } = this.attempts;
    this.all = Array.from(vehicle.keys());
    this.attemptsOf = DATA.devices.map(() => []);
    for (const attempt of this.all) this.attemptsOf[vehicle[attempt]].push(attempt);
    this.lost = this.all.filter((attempt) => this.isLost(attempt)).sort((a, b) => end_s[a] - end_s[b]);
    this.lost_s = this.lost.map((attempt) => end_s[attempt]);
  }

  isLost(attempt) {
    return !["aggregated", "run_ended"].includes(this.attempts.outcome[attempt]);
  }

  row(attempt) {
    return Object.fromEntries(this.columns.map((name) => [name, this.attempts[name][attempt]]));
  }

  /** If the attempt was stopped before it arrived: whether it `is_late`, and what it had left where that is known. */
  cutoff(attempt) {
    const row = this.row(attempt);
    const at = this.cutoffs ? after(this.cutoffs.attempt, attempt) - 1 : -1;
    if (this.cutoffs?.attempt[at] !== attempt) return row.outcome === "deadline" ? { is_late: true } : undefined;
    const cutoff = Object.fromEntries(Object.entries(this.cutoffs).map(([name, values]) => [name, values[at]]));
    if (DATA.is_app && !(row.reply_bytes > 0)) cutoff.up_left_bytes = 0; // a Flower app's reply has no size until made
    return cutoff;
  }

  /** The vehicle's lost attempt that ended nearest to that time, if one did within `slack_s`. */
  lossAt(vehicle, time_s, slack_s) {
    const gap_s = (attempt) => Math.abs(this.attempts.end_s[attempt] - time_s);
    const near = this.attemptsOf[vehicle].filter((attempt) => this.isLost(attempt) && gap_s(attempt) <= slack_s);
    return near.sort((a, b) => gap_s(a) - gap_s(b))[0];
  }

  /** The vehicle's attempt nearest to that time, if one is within `slack_s`. */
  attemptAt(vehicle, time_s, slack_s) {
    const { start_s, end_s } = this.attempts;
    let nearest;
    for (const attempt of this.attemptsOf[vehicle] ?? []) {
      const gap_s = Math.max(start_s[attempt] - time_s, time_s - end_s[attempt], 0);
      if (gap_s <= slack_s) [nearest, slack_s] = [attempt, gap_s];
    }
    return nearest;
  }

  changeAt(vehicle, time_s) {
    const first = this.firstChange[vehicle];
    return Math.max(first, after(this.changes.time_s, time_s, first, this.firstChange[vehicle + 1]) - 1);
  }

  stateAt(vehicle, time_s) {
    return this.changes.states[this.changes.state[this.changeAt(vehicle, time_s)]];
  }

  /** Each vehicle's state, site and position. */
  fleetAt(time_s) {
    const { states, state, site } = this.changes;
    return range(0, this.vehicles).map((vehicle) => {
      const row = this.changeAt(vehicle, time_s);
      const at_m = this.position(vehicle, time_s);
      return { vehicle, state: states[state[row]], site: this.atlas.sites[site[row]], at_m };
    });
  }

  /** Calls `visit(from_s, to_s, state, site)` for each stretch of the vehicle's time within the span. */
  eachStretch(vehicle, from_s, to_s, visit) {
    const { time_s, state, site } = this.changes,
      end = this.firstChange[vehicle + 1];
    for (let row = this.changeAt(vehicle, from_s); row < end && time_s[row] < to_s; row++) {
      visit(
        Math.max(from_s, time_s[row]),
        row + 1 < end ? Math.min(to_s, time_s[row + 1]) : to_s,
        state[row],
        site[row],
      );
    }
  }

  frameAt(time_s) {
    return Math.min(Math.floor(time_s / this.tracks.period_s + 1e-9), this.tracks.version.length - 1);
  }

  /** [x, y] in metres, or null before the vehicle's first trip. It glides between frames, but not between trips. */
  position(vehicle, time_s) {
    const { grid, driving, period_s, origin_m, unit_m, version } = this.tracks,
      frame = this.frameAt(time_s);
    const before = vehicle * version.length + frame,
      next = before + (frame + 1 < version.length);
    let share = Math.min(1, Math.max(0, time_s / period_s - frame));
    if (!driving[before] || !driving[next]) {
      const isParked = this.stateAt(vehicle, time_s) === "parked";
      share = share > 0 && driving[next] && !isParked ? 1 : 0;
    }
    if (!grid[share === 1 ? next : before]) return null;
    return origin_m.map((zero_m, axis) => {
      const offset = axis * driving.length;
      return zero_m + unit_m * (grid[offset + before] * (1 - share) + grid[offset + next] * share);
    });
  }

  /** When the vehicle first has a place on the map, if it ever does. */
  firstSeen_s(vehicle) {
    const { grid, period_s, version } = this.tracks;
    const frame = grid.subarray(vehicle * version.length, (vehicle + 1) * version.length).findIndex(Boolean);
    return frame < 0 ? undefined : frame * period_s;
  }

  /** The vehicle's way over the span: a list of points for each trip. */
  route(vehicle, from_s, to_s) {
    const { period_s, driving, version } = this.tracks,
      trips = [[]];
    for (const time_s of [from_s, ...range(Math.ceil(from_s / period_s) * period_s, to_s, period_s), to_s]) {
      const at_m = this.position(vehicle, time_s);
      if (at_m) trips.at(-1).push(at_m);
      if (!driving[vehicle * version.length + this.frameAt(time_s)]) trips.push([]);
    }
    return trips;
  }

  /** Each sender and receiver of a transfer between vehicles, as last sampled before this time. */
  directTransfersAt(time_s) {
    const { flows } = this;
    return range(after(flows.time_s, time_s - flows.period_s + 1e-6), after(flows.time_s, time_s))
      .filter((row) => flows.peer[row] >= 0)
      .map((row) => [flows.vehicle[row], flows.peer[row]]);
  }

  sitesDownAt(time_s) {
    const { outages, sites } = this.atlas;
    return [...new Set(outages.filter((outage) => isInForce(outage, time_s)).map(({ site }) => sites[site]))];
  }

  /** The spell of weather and light, as sky.py gives it. */
  skyAt(time_s) {
    return DATA.sky.spells.findLast(({ start_s }) => start_s <= time_s);
  }
}

function isInForce({ start_s, end_s }, time_s) {
  return start_s <= time_s && time_s < (end_s ?? Infinity);
}
