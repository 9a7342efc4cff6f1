// One attempt told in full: its cause, route, rates and costs.

const MEANINGS = new Map(DATA.meanings);

class Story {
  constructor(run) {
    Object.assign(this, { run, charted: Promise.resolve(), map: run.atlas && new MapView(byId("route"), run) });
  }

  show(attempt) {
    const { run } = this, row = run.row(attempt);
    byId("story-title").textContent = `Vehicle ${row.vehicle} (${DATA.devices[row.vehicle]}): ${row.outcome}`;
    byId("story-text").textContent = this.sentences(row).join(" ");
    fillTable(byId("story-facts"), this.facts(row));
    fillTable(byId("story-row"), Object.entries(row).map(([name, value]) => [name, Number.isNaN(value) ? "" : value]));
    this.map?.drawRoute(row, run.isLost(attempt));
    const values = { phases: this.phases(row), rates: this.samples(row) }, spec = DATA.charts.rates;
    const layer = spec.layer.map((own) => ({ ...own, data: { values: values[own.data.name] } })).filter(({ data }) => data.values.length);
    this.charted = this.charted.then((earlier) => {
      earlier?.finalize();
      return embed(byId("rates"), { ...spec, layer });
    });
  }

  sentences(row) {
    const lasted = seconds(row.end_s - row.start_s);
    const phase = row.upload_s > 0 ? "uploading" : row.train_s > 0 ? "training" : "downloading";
    const said = [`Dispatched at ${seconds(row.start_s)}, it ${MEANINGS.get(row.outcome)}.`];
    const wasCutShort = Number.isNaN(row.staleness) && row.outcome !== "no_quorum" && row[PHASES[phase]] > 0;
    said.push(wasCutShort ? `After ${lasted} it had got as far as ${phase}.` : `It took ${lasted}.`);
    if (row.staleness > 0) said.push(`It was ${number(row.staleness)} version${row.staleness > 1 ? "s" : ""} stale.`);
    return said;
  }

  facts(row) {
    const moved = (bytes, time_s) => `${quantity(bytes, "B")} in ${seconds(time_s)}`, sites = new Set();
    this.run.eachStretch(row.vehicle, row.start_s, row.end_s, (from_s, to_s, state, site) => {
      if (site >= 0 && BUSY.includes(this.run.changes.states[state])) sites.add(this.run.atlas.sites[site].name);
    });
    return [
      ["Download", moved(row.down_bytes, row.download_s)],
      row.train_s > 0 && ["Training", `${seconds(row.train_s)}, for a job of ${number(row.images)} images`],
      row.upload_s + row.up_bytes > 0 && ["Upload", moved(row.up_bytes, row.upload_s)],
      row.uncovered_s > 0 && ["Of that, out of coverage", seconds(row.uncovered_s)],
      row.parked_s > 0 && ["Of that, parked", seconds(row.parked_s)],
      sites.size > 0 && ["Through", [...sites].join(", ")],
      ["Energy", quantity(row.radio_j + row.compute_j, "J")],
    ].filter(Boolean);
  }

  /** The exact phases, and over them the steps of the transfers that had no link. */
  phases(row) {
    const bands = [];
    let x = row.start_s;
    for (const [series, column] of Object.entries(PHASES)) {
      const until = x + row[column], cuts = [];
      this.run.eachStretch(row.vehicle, x, until, (from_s, to_s, state) => {
        const name = this.run.changes.states[state];
        if (series !== "training" && (name === "parked" || name === "out_of_coverage")) cuts.push([from_s, to_s, name]);
      });
      for (const [from_s, to_s, name] of cuts) {
        bands.push({ series, x, until: from_s }, { series: name, x: from_s, until: to_s });
        x = to_s;
      }
      bands.push({ series, x, until });
      x = until;
    }
    return bands;
  }

  /** Each transfer's sampled rates, or its mean if it fell between two samples. */
  samples(row) {
    const { flows } = this.run, upload_s = row.start_s + row.download_s + row.train_s;
    const own = flows ? this.run.flowsWithin(row.start_s, row.end_s - 1e-6).filter((at) => flows.vehicle[at] === row.vehicle) : [];
    const transfers = [[row.start_s, row.download_s, row.down_bytes], [upload_s, row.upload_s, row.up_bytes]];
    return transfers.flatMap(([from_s, lasted_s, bytes], upward) => {
      const points = own.filter((at) => flows.upward[at] === upward)
        .map((at) => ({ run: upward, x: flows.time_s[at], y: (2 ** (flows.rate[at] / 100) - 1) / 1e6 }));
      if (points.some(({ y }) => y > 0) || !bytes || !lasted_s) return points;
      return [from_s, from_s + lasted_s].map((x) => ({ run: upward, x, y: (8 * bytes) / lasted_s / 1e6 }));
    });
  }
}

const PHASES = { downloading: "download_s", training: "train_s", uploading: "upload_s" };

function fillTable(table, rows) {
  table.replaceChildren();
  for (const cells of rows) {
    const row = table.insertRow();
    for (const text of cells) row.insertCell().textContent = text;
  }
}
