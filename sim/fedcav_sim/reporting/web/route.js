// The small map of one attempt: its route in the colours of its states, and the sites that served it.

function drawRoute(canvas, ground, row, legs, isLost) {
  const { run } = ground;
  const { vehicle, start_s, end_s } = row;
  const trips = run.route(vehicle, start_s, end_s);
  const whole = trips.flat();
  const served = [...Map.groupBy(legs, ({ site }) => site)]
    .map(([site, own]) => [run.position(vehicle, own[own.length >> 1].from_s), site?.at_m])
    .filter((ends) => ends.every(Boolean));
  const [west, south, east, north] = whole.length ? boundsOf([...whole, ...served.flat()]) : run.atlas.bounds_m;
  const room_m = 45 + 0.1 * (north - south);
  const bounds_m = [west - room_m, south - room_m, east + room_m, north + room_m];
  const view = new Viewport(bounds_m, canvas.clientWidth, canvas.clientHeight);
  const pen = new CanvasPen(canvas);
  const last_s = Math.max(start_s, end_s - 1e-6);
  ground.draw(pen, view, last_s);
  pen.lines(view.project(served), COLOURS.quiet, 0.8);
  pen.lines(view.project(trips), COLOURS.ink, 5.5);
  for (const { from_s, until_s, state } of legs) {
    pen.lines(view.project(run.route(vehicle, from_s, until_s)), COLOURS[state], 4);
  }
  ground.drawSites(pen, view, last_s);
  if (!whole.length) return;
  pen.dot(view.toScreen(whole[0]), 4, "white", COLOURS.ink);
  if (isLost) drawCross(pen, view.toScreen(whole.at(-1)), 5);
  else pen.dot(view.toScreen(whole.at(-1)), 5, COLOURS.aggregated, "white");
}
