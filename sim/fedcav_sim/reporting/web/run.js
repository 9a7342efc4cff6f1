// Answers questions about the run: who was where, doing what, at a given time.

const BUSY = ["downloading", "uploading"];

/** The first index from `low` to `high` whose value is above `value`. */
function after(values, value, low = 0, high = values.length) {
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

function range(from, to, step = 1) {
  return Array.from({ length: Math.max(0, Math.ceil((to - from) / step)) }, (_, index) => from + index * step);
}

class Run {
  static async load() {
    return new Run(await unpack(DATA.attempts), DATA.replay ? await unpack(DATA.replay) : {});
  }

  constructor(tables, replay) {
    ({ atlas: this.atlas, tracks: this.tracks, flows: this.flows } = replay);
    this.changes = replay.changes ?? tables.changes;
    this.aggregations_s = tables.aggregations_s;
    this.isPeersOnly = this.flows?.peer.length > 0 && this.flows.peer.every((peer) => peer >= 0);
    this.vehicles = DATA.devices.length;
    this.colours = this.changes.states.map((name) => DATA.colours[name]);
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
      const isParked = this.changes.states[this.changes.state[this.changeAt(vehicle, time_s)]] === "parked";
      share = share > 0 && driving[next] && !isParked ? 1 : 0;
    }
    if (!grid[share === 1 ? next : before]) return null;
    return origin_m.map((zero_m, axis) => {
      const offset = axis * driving.length;
      return zero_m + unit_m * (grid[offset + before] * (1 - share) + grid[offset + next] * share);
    });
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

  /** The sites that carried an attempt's transfers, each with a time at which it did. */
  sitesUsed({ vehicle, start_s, end_s, peer, down_bytes, up_bytes }) {
    const { flows } = this,
      used = new Map();
    const isToSite = (row) => flows.vehicle[row] === vehicle && flows.peer[row] < 0;
    this.eachStretch(vehicle, start_s, end_s, (from_s, to_s, state, site) => {
      if (site < 0 || !BUSY.includes(this.changes.states[state]) || !(down_bytes + up_bytes)) return;
      if (!(peer >= 0) || this.flowsWithin(from_s, to_s).some(isToSite))
        used.set(this.atlas.sites[site], (from_s + to_s) / 2);
    });
    return used;
  }

  /** The rows of `flows` sampled within the span. */
  flowsWithin(from_s, to_s) {
    return range(after(this.flows.time_s, from_s - 1e-7), after(this.flows.time_s, to_s));
  }
}
