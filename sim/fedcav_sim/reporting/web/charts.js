// Draws the Vega-Lite charts that the page's data defines.

const DATA = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const VIEWS = new Map(); // the Vega view in each element that has one

/** Draws a chart in the element, with its downloads below it. */
async function embed(element, spec) {
  if (!globalThis.vegaEmbed) return null; // the page says why
  const sized = { ...spec, width: "container", autosize: { type: "fit-x", contains: "padding", resize: true } };
  // `ast` interprets expressions, since the page's policy forbids eval.
  const drawn = await vegaEmbed(element, sized, {
    config: DATA.theme,
    renderer: "svg",
    actions: false,
    ast: true,
    defaultStyle: false,
  });
  drawn.view.addEventListener("click", (event, item) => drawn.view.tooltip()(null, event, item, item?.tooltip)); // a tap
  VIEWS.set(element, drawn.view);
  offerChart(element, spec, drawn.view);
  return drawn;
}

/** Each chart that is not hidden and not yet drawn, one at a time so that the page stays responsive. */
async function drawCharts() {
  for (const element of document.querySelectorAll("[data-chart]")) {
    if (element.dataset.drawn || element.closest("[hidden]")) continue;
    element.dataset.drawn = "true";
    await embed(element, DATA.charts[element.dataset.chart]);
    await new Promise((resume) => setTimeout(resume));
  }
}
