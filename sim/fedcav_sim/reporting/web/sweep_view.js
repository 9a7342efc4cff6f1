// Keeps the reader's view of a comparison for as long as the tab lives, so that it is there again after a run's page.

/** `metric()` gives the chosen metric, and `choose(metric)` sets it. */
function keepView(metric, choose) {
  const key = `fedcav-sim view of ${location.pathname}`;
  const details = [...document.querySelectorAll("details[id]")];
  const scrolled = [...document.querySelectorAll(".scroll")];
  // The place is kept as a distance from a section, since the charts above it change height as they are drawn.
  const sections = [...document.querySelectorAll("header, section")];
  const topOf = (section) => section.getBoundingClientRect().top;

  addEventListener("pagehide", () => {
    const section = Math.max(0, sections.findLastIndex((one) => topOf(one) < innerHeight / 2));
    const view = {
      metric: metric(),
      open: details.filter((one) => one.open).map((one) => one.id),
      tables_px: scrolled.map((one) => [one.scrollLeft, one.scrollTop]),
      section,
      top_px: topOf(sections[section]),
    };
    withStorage((storage) => storage.setItem(key, JSON.stringify(view)));
  });

  const view = JSON.parse(withStorage((storage) => storage.getItem(key)) ?? null);
  if (!view) return;
  history.scrollRestoration = "manual";
  choose(view.metric);
  for (const one of details) one.open = view.open.includes(one.id);
  scrolled.forEach((one, index) => one.scrollTo(...(view.tables_px[index] ?? [0, 0])));
  const section = sections[view.section] ?? sections[0];
  const place = new ResizeObserver(() => scrollBy(0, topOf(section) - view.top_px));
  place.observe(document.body);
  for (const event of ["wheel", "pointerdown", "keydown"]) addEventListener(event, () => place.disconnect());
}

/** A browser that is set to keep nothing refuses even to be asked. */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}
