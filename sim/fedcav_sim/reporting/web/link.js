// The view as a link: the page's address, with all that the reader has set after the #.

const ADDRESS_AFTER_MS = 250; // a browser limits how often the address may change

class ViewLink {
  constructor(player, chooser) {
    Object.assign(this, { player, chooser });
    addEventListener("hashchange", () => this.restore());
    byId("copy-link").onclick = () => this.#copy();
  }

  get fragment() {
    const { player, chooser } = this;
    const { viewport, timeline } = player;
    const fields = {
      t: rounded(player.time_s, 6),
      attempt: chooser.attempt,
      list: encodeURIComponent(chooser.cause),
      vehicle: player.vehicle,
      follow: player.isFollowing ? 1 : undefined,
      map: viewport && [...viewport.centre_m.map((at_m) => rounded(at_m, 1)), rounded(viewport.zoom, 3)],
      timeline: [timeline.from_s, timeline.span_s, timeline.element.scrollTop].map((value) => rounded(value, 3)),
      speed: player.speed,
    };
    const given = Object.entries(fields).filter(([, value]) => value !== undefined);
    return `#${given.map((field) => field.join("=")).join("&")}`;
  }

  /** Shows the view that the address holds, if it holds one. What is missing or makes no sense is passed over. */
  restore() {
    const { player, chooser } = this;
    const { run, timeline, viewport } = player;
    const fields = new URLSearchParams(location.hash.slice(1));
    const numbers = (name, count) => {
      const values = fields.get(name)?.split(",").map(Number.parseFloat) ?? [];
      return values.length === count && values.every(Number.isFinite) ? values : undefined;
    };
    const index = (name, size) => numbers(name, 1)?.find((one) => Number.isInteger(one) && 0 <= one && one < size);
    if (!["t", "attempt", "vehicle"].some((name) => fields.has(name))) return;
    const [vehicle, attempt] = [index("vehicle", run.vehicles), index("attempt", run.all.length)];
    const [time_s] = numbers("t", 1) ?? [run.attempts.end_s[attempt] ?? player.time_s];
    player.play(false);
    player.seek(time_s);
    chooser.list(fields.get("list") ?? chooser.cause, vehicle);
    if (attempt !== undefined) chooser.choose(attempt);
    else if (vehicle !== undefined) chooser.choose(run.attemptAt(vehicle, time_s, Infinity));
    else if (chooser.story) chooser.choose(chooser.attempt ?? chooser.listed[0]);
    player.follow(Boolean(viewport) && vehicle !== undefined && fields.has("follow"));
    const [map, rows] = [numbers("map", 3), numbers("timeline", 3)];
    if (map) viewport?.show(map, map[2]);
    if (rows) timeline.show(rows[0], rows[1]);
    if (rows) timeline.element.scrollTop = rows[2];
    const speed = [...byId("speed").options].find(({ value }) => value === fields.get("speed"));
    if (speed) speed.selected = true;
    byId("replay").scrollIntoView();
  }

  /** From now on, the address follows each change of the view, once that has come to rest. */
  keepUp() {
    let written = this.fragment;
    this.player.onDrawn = () => {
      clearTimeout(this.timer);
      this.timer = setTimeout(() => {
        if (this.fragment === written) return;
        written = this.fragment;
        history.replaceState(history.state, "", written);
        byId("link").hidden = byId("link").querySelector("input").value !== location.href;
      }, ADDRESS_AFTER_MS);
    };
  }

  /** Shows the link too, since a browser may refuse the clipboard. */
  async #copy() {
    const field = byId("link").querySelector("input");
    const words = byId("link").querySelector("span");
    history.replaceState(history.state, "", this.fragment);
    byId("link").hidden = false;
    field.value = location.href;
    field.select();
    try {
      await navigator.clipboard.writeText(field.value);
      words.textContent = "Copied:";
    } catch {
      words.textContent = "Copy this:";
    }
  }
}
