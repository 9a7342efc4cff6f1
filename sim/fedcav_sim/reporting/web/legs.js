// An attempt as a list of legs: `from_s`, `until_s`, `phase`, `state`, `bytes`, and the `site` that carried them.

const PHASES = {
  downloading: { title: "Download", time: "download_s", bytes: "down_bytes" },
  training: { title: "Training", time: "train_s" },
  uploading: { title: "Upload", time: "upload_s", bytes: "up_bytes" },
};
const UNLINKED = ["parked", "out_of_coverage"];

function legsOf(run, attempt) {
  return run.legs ? recordedLegs(run, attempt) : estimatedLegs(run, run.row(attempt));
}

function recordedLegs({ legs, attempts, atlas }, attempt) {
  return range(after(legs.attempt, attempt - 1), after(legs.attempt, attempt)).map((leg, index) => ({
    from_s: index ? legs.until_s[leg - 1] : attempts.start_s[attempt],
    until_s: legs.until_s[leg],
    phase: legs.states[legs.phase[leg]],
    state: legs.states[legs.state[leg]],
    bytes: legs.moved_bytes[leg],
    site: atlas?.sites[legs.site[leg]],
  }));
}

/** For a folder with no progress.bin: each transfer's bytes, spread evenly over the time in which it had a link. */
function estimatedLegs(run, row) {
  const hasStalled = row.parked_s + row.uncovered_s > 0;
  const order = row.peer >= 0 && run.isPeersOnly ? ["training", "uploading", "downloading"] : Object.keys(PHASES);
  let end_s = row.start_s;
  return order.flatMap((phase) => {
    const start_s = end_s;
    const bytes = row[PHASES[phase].bytes] ?? 0;
    const legs = [];
    end_s += row[PHASES[phase].time];
    run.eachStretch(row.vehicle, start_s, end_s, (from_s, until_s, code, site) => {
      const seen = run.changes.states[code];
      const state = hasStalled && phase !== "training" && UNLINKED.includes(seen) ? seen : phase;
      const carrier = bytes && !run.isPeersOnly ? run.atlas?.sites[site] : undefined;
      if (until_s > from_s) legs.push({ from_s, until_s, phase, state, bytes: 0, site: carrier });
    });
    const linked = legs.filter(({ state }) => state === phase);
    if (bytes && !linked.length) return [{ from_s: start_s, until_s: end_s, phase, state: phase, bytes }];
    for (const leg of linked) leg.bytes = (bytes * lasted([leg])) / lasted(linked);
    return legs;
  });
}

/** The seconds in these legs. */
function lasted(legs) {
  return legs.reduce((sum_s, { from_s, until_s }) => sum_s + until_s - from_s, 0);
}
