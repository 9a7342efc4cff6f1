// What pointing at the map and the timeline does, and the buttons beside them.

function wireTimeline(player, chooser) {
  const { timeline } = player;
  wireZoom("timeline", player, (factor) => timeline.zoomBy(factor, player.time_s));
  timeline.canvas.onclick = (event) => {
    const { time_s, attempt, vehicle } = timeline.pick(pointerIn(timeline.canvas, event));
    if (vehicle !== undefined) return chooser.find(vehicle);
    player.seek(time_s);
    if (attempt !== undefined) chooser.choose(attempt);
  };
}

function wireMap(player, chooser) {
  const { viewport, run } = player;
  wireZoom("map", player, (factor) => viewport.zoomBy(factor));
  byId("map-all").onclick = () => {
    viewport.showAll();
    player.follow(false);
  };
  wireGestures(byId("map"), viewport, {
    onMove: (isDrag) => player.follow(player.isFollowing && !isDrag),
    onClick: (point) => {
      const target = targetAt(player.targets, point);
      const attempt = target && (target.attempt ?? run.attemptAt(target.vehicle, player.time_s, Infinity));
      if (attempt !== undefined) chooser.choose(attempt);
      else if (target) chooser.find(target.vehicle);
    },
  });
  const events = byId("events");
  for (const [time_s, words] of eventsOf(run)) events.append(new Option(`${seconds(time_s)}: ${words}`, time_s));
  events.hidden = events.length === 1;
  events.onchange = () => {
    player.seek(Number(events.value));
    events.selectedIndex = 0;
  };
}

function wireZoom(name, player, zoomBy) {
  for (const [way, factor] of Object.entries({ in: 2, out: 0.5 })) {
    byId(`${name}-${way}`).onclick = () => {
      zoomBy(factor);
      player.redraw();
    };
  }
}
