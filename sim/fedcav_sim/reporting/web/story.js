// One attempt told in full: its cause, route, rates and costs.

const MEANINGS = new Map(DATA.meanings);
const PHASES = { downloading: "download_s", training: "train_s", uploading: "upload_s" };
const UNLINKED = ["parked", "out_of_coverage"];

class Story {
  constructor(run) {
    Object.assign(this, { run, charted: Promise.resolve(), map: run.atlas && new MapView(byId("route"), run) });
  }

  show(attempt) {
    const { run } = this,
      row = run.row(attempt),
      phases = this.phases(row);
    byId("story-title").textContent = `Vehicle ${row.vehicle} (${DATA.devices[row.vehicle]}): ${row.outcome}`;
    byId("story-text").textContent = this.sentences(row, phases).join(" ");
    fillTable(byId("story-facts"), this.facts(row));
    fillTable(
      byId("story-row"),
      Object.entries(row).map(([name, value]) => [name, Number.isNaN(value) ? "" : value]),
    );
    this.map?.drawRoute(row, run.isLost(attempt));
    const values = { phases: this.bands(row, phases), rates: this.samples(row, phases) },
      spec = DATA.charts.rates;
    const layer = spec.layer
      .map((own) => ({ ...own, data: { values: values[own.data.name] } }))
      .filter(({ data }) => data.values.length);
    this.charted = this.charted.then((earlier) => {
      earlier?.finalize();
      byId("rates").replaceChildren();
      return row.end_s > row.start_s && layer.length ? embed(byId("rates"), { ...spec, layer }) : null;
    });
  }

  sentences(row, phases) {
    const lasted = seconds(row.end_s - row.start_s),
      last = phases?.findLast(({ x, until }) => until > x);
    const said = [`Dispatched at ${seconds(row.start_s)}, it ${MEANINGS.get(row.outcome)}.`];
    const isLost = row.outcome !== "aggregated" && Number.isNaN(row.staleness);
    said.push(isLost && last ? `After ${lasted} it had got as far as ${last.series}.` : `It took ${lasted}.`);
    if (row.staleness > 0) said.push(`It was ${number(row.staleness)} version${row.staleness > 1 ? "s" : ""} stale.`);
    return said;
  }

  facts(row) {
    const moved = (bytes, time_s) => `${quantity(bytes, "B")} in ${seconds(time_s)}`;
    const sites = [...this.run.sitesUsed(row).keys()].map(({ name }) => name);
    return [
      row.download_s + row.down_bytes > 0 && ["Download", moved(row.down_bytes, row.download_s)],
      row.train_s > 0 && ["Training", `${seconds(row.train_s)}; job of ${number(row.images)} ${DATA.example}s`],
      row.upload_s + row.up_bytes > 0 && ["Upload", moved(row.up_bytes, row.upload_s)],
      row.uncovered_s > 0 && ["Of that, out of coverage", seconds(row.uncovered_s)],
      row.parked_s > 0 && ["Of that, parked", seconds(row.parked_s)],
      sites.length > 0 && ["Through", sites.join(", ")],
      row.peer >= 0 && ["Peer", `vehicle ${row.peer}`],
      ["Energy", quantity(row.radio_j + row.compute_j, "J")],
    ].filter(Boolean);
  }

  /** The recorded states, which are true to a step of the traffic. */
  states(vehicle, from_s, to_s) {
    const bands = [];
    this.run.eachStretch(vehicle, from_s, to_s, (x, until, state) =>
      bands.push({ series: this.run.changes.states[state], x, until }),
    );
    return bands;
  }

  /** The three phases, exactly. Null if the recording shows that they came in some other order, or more than once. */
  phases(row) {
    let until = row.start_s;
    const bands = Object.entries(PHASES).map(([series, column]) => ({
      series,
      x: until,
      until: (until += row[column]),
    }));
    const fits = ({ series, x }) =>
      bands.every((band) => band.series !== series || (band.x - 1e-5 <= x && x <= band.until + 1e-5));
    return this.states(row.vehicle, row.start_s, row.end_s).slice(1).every(fits) ? bands : null;
  }

  /** The phases, cut where a transfer had no link. */
  bands(row, phases) {
    if (!phases) return this.states(row.vehicle, row.start_s, row.end_s);
    return phases.flatMap(({ series, x, until }) => {
      const cuts =
        series === "training"
          ? []
          : this.states(row.vehicle, x, until).filter((band) => UNLINKED.includes(band.series));
      const edges = [x, ...cuts.flatMap((cut) => [cut.x, cut.until]), until];
      return [...cuts, ...range(0, edges.length, 2).map((at) => ({ series, x: edges[at], until: edges[at + 1] }))];
    });
  }

  /** Each transfer's sampled rates, or its mean if it fell between two samples. A `run` is an unbroken line. */
  samples(row, phases) {
    const { flows } = this.run;
    const own = flows
      ? this.run.flowsWithin(row.start_s, row.end_s - 1e-6).filter((at) => flows.vehicle[at] === row.vehicle)
      : [];
    return [
      [row.down_bytes, phases?.[0]],
      [row.up_bytes, phases?.[2]],
    ].flatMap(([bytes, phase], upward) => {
      const points = own
        .filter((at) => flows.upward[at] === upward)
        .map((at, index) => ({
          run: `${upward} ${Math.round(flows.time_s[at] / flows.period_s) - index}`,
          x: flows.time_s[at],
          y: (2 ** (flows.rate[at] / 100) - 1) / 1e6,
        }));
      if (points.some(({ y }) => y > 0) || !bytes || !(phase?.until > phase?.x)) return points;
      return [phase.x, phase.until].map((x) => ({
        run: `${upward}`,
        x,
        y: (8 * bytes) / (phase.until - phase.x) / 1e6,
      }));
    });
  }
}

function fillTable(table, rows) {
  table.replaceChildren();
  for (const cells of rows) {
    const row = table.insertRow();
    for (const text of cells) row.insertCell().textContent = text;
  }
}
