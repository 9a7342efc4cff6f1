// One attempt told in full: its cause, route, rates and costs.

const MEANINGS = new Map(DATA.meanings);
const IDLE_STATES = { out_of_coverage: "uncovered_s", parked: "parked_s", waiting: "waiting_s" };

class Story {
  constructor(run) {
    Object.assign(this, { run, charted: Promise.resolve(), ground: run.atlas && new Ground(run) });
  }

  /** With no attempt, it says that the vehicle made none. */
  show(attempt, vehicle) {
    const { run } = this;
    this.attempt = attempt;
    byId("story-body").hidden = attempt === undefined;
    if (attempt === undefined) {
      byId("story-title").textContent = vehicleName(vehicle);
      byId("story-text").textContent = "It made no attempt.";
      return;
    }
    const row = run.row(attempt);
    const legs = legsOf(run, attempt);
    const cutoff = run.cutoff(attempt);
    byId("story-title").textContent = `${vehicleName(row.vehicle)}: ${row.outcome}`;
    byId("story-text").textContent = storySentences(row, legs, cutoff).join(" ");
    fillTable(byId("story-facts"), storyFacts(row, legs, cutoff, Boolean(run.legs)));
    fillTable(
      byId("story-row"),
      Object.entries(row).map(([name, value]) => [name, Number.isNaN(value) ? "" : value]),
    );
    this.drawRoute();
    this.charted = this.charted.then((earlier) => {
      earlier?.finalize();
      return this.attempt === attempt ? drawRates(legs, cutoff?.is_late ? row.end_s : undefined) : null;
    });
  }

  drawRoute() {
    const { run, attempt, ground } = this;
    if (!ground || attempt === undefined) return;
    drawRoute(byId("route"), ground, run.row(attempt), legsOf(run, attempt), run.isLost(attempt));
  }
}

function vehicleName(vehicle) {
  return `Vehicle ${vehicle} (${DATA.devices[vehicle]})`;
}

function storySentences(row, legs, cutoff) {
  const took = seconds(row.end_s - row.start_s);
  const doing = legs.length ? `, while it was ${legs.at(-1).phase}` : "";
  const said = [`Dispatched at ${seconds(row.start_s)}, it ${MEANINGS.get(row.outcome)}.`];
  if (cutoff?.is_late) said.push(`The deadline fell at ${seconds(row.end_s)}${doing}.`);
  else said.push(cutoff ? `It was stopped after ${took}${doing}.` : `It took ${took}.`);
  const left = [
    cutoff?.down_left_bytes > 0 && `${quantity(cutoff.down_left_bytes, "B")} to download`,
    cutoff?.train_left_s > 0 && `${seconds(cutoff.train_left_s)} to train`,
    cutoff?.down_left_bytes > 0 && !row.train_s && "all its training to do",
    cutoff?.up_left_bytes > 0 && `${quantity(cutoff.up_left_bytes, "B")} to upload`,
  ].filter(Boolean);
  if (left.length) said.push(`It still had ${new Intl.ListFormat("en-GB").format(left)}.`);
  if (row.staleness > 0) said.push(`It was ${number(row.staleness)} version${row.staleness > 1 ? "s" : ""} stale.`);
  return said;
}

/** The rows of the story's table. Only recorded legs tell exactly in which transfer the time was lost. */
function storyFacts(row, legs, cutoff, isRecorded) {
  const idle = (label, time_s) =>
    Object.entries(IDLE_STATES).map(([state, column]) => {
      const spent_s = time_s(state, column);
      return spent_s > 0 && [`${label}, ${spaced(state)}`, seconds(spent_s)];
    });
  const transfer = (phase) => {
    const { title, time, bytes } = PHASES[phase];
    if (!(row[time] + row[bytes] > 0)) return [];
    const spent_s = (state) => lasted(legs.filter((leg) => leg.phase === phase && leg.state === state));
    const moved = `${quantity(row[bytes], "B")} in ${seconds(row[time])}`;
    return [[title, moved], ...(isRecorded ? idle("Of that", spent_s) : [])];
  };
  const sites = new Set(legs.map(({ site }) => site?.name).filter(Boolean));
  return [
    ...transfer("downloading"),
    row.train_s > 0 && ["Training", `${seconds(row.train_s)}; job of ${number(row.images)} ${DATA.example}s`],
    ...transfer("uploading"),
    ...(isRecorded ? [] : idle("In all", (_, column) => row[column])),
    cutoff?.is_late && ["Deadline", `${seconds(row.end_s - row.start_s)} after dispatch`],
    cutoff?.down_left_bytes > 0 && ["Left to download", quantity(cutoff.down_left_bytes, "B")],
    cutoff?.train_left_s > 0 && ["Left to train", seconds(cutoff.train_left_s)],
    cutoff?.up_left_bytes > 0 && ["Left to upload", quantity(cutoff.up_left_bytes, "B")],
    sites.size > 0 && ["Through", [...sites].join(", ")],
    row.peer >= 0 && ["Peer", `vehicle ${row.peer}`],
    ["Energy", quantity(row.radio_j + row.compute_j, "J")],
  ].filter(Boolean);
}

function fillTable(table, rows) {
  table.replaceChildren();
  for (const cells of rows) {
    const row = table.insertRow();
    row.classList.toggle("part", cells[0].startsWith("Of that, "));
    for (const text of cells) row.insertCell().textContent = text;
  }
}
