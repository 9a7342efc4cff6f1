// The chart of one attempt's rate. Each leg is a column whose area is its bytes.

/** Returns what `embed` does, or null if the attempt took no time. */
async function drawRates(legs, deadline_s) {
  const values = legs
    .filter((leg) => lasted([leg]) > 0)
    .map((leg) => ({
      state: spaced(leg.state),
      from_s: leg.from_s,
      until_s: leg.until_s,
      mbps: (8 * leg.bytes) / lasted([leg]) / 1e6,
      bytes: leg.bytes,
      site: leg.site?.name ?? "",
    }));
  byId("rates").replaceChildren();
  byId("rates-figure").hidden = !values.length || !globalThis.vegaEmbed;
  if (!values.length) return null;
  const spec = structuredClone(DATA.charts.rates);
  const domain = [...new Set(values.map(({ state }) => state))];
  const scale = { domain, range: domain.map((state) => COLOURS[state.replaceAll(" ", "_")]) };
  const isWanted = { legs: true, rates: values.some(({ bytes }) => bytes > 0), deadline: deadline_s !== undefined };
  spec.layer = spec.layer.filter(({ data }) => isWanted[data.name]);
  for (const layer of spec.layer) {
    layer.data = { values: layer.data.name === "deadline" ? [{ from_s: deadline_s }] : values };
    if (layer.encoding.color) layer.encoding.color.scale = scale;
  }
  return embed(byId("rates"), spec);
}
