// A run's page: the time and the chosen attempt, and the controls that change them.

const MARKED_FOR_PLAYING_S = 2;
const WORDS_EVERY_MS = 150; // figures that change any faster cannot be read

class Player {
  constructor(run, story) {
    Object.assign(this, { run, story, time_s: 0, isPlaying: false, timeline: new Timeline(byId("timeline"), run) });
    this.map = run.atlas && new MapView(byId("map"), run);
    byId("play").onclick = () => this.play(!this.isPlaying);
    byId("time").oninput = (event) => this.seek(event.target.valueAsNumber);
    addEventListener("resize", () => {
      this.redraw();
      story?.map?.drawRoute(this.chosenRow, run.isLost(this.chosen));
    });
    this.wireTimeline();
    if (this.map) this.wireMap();
    if (story) this.wireStory();
    this.redraw();
  }

  get speed() {
    return Number(byId("speed").value);
  }

  play(isPlaying) {
    if (isPlaying && this.time_s >= DATA.duration_s) this.time_s = 0;
    Object.assign(this, { isPlaying, last_ms: performance.now() });
    byId("play").textContent = isPlaying ? "Pause" : "Play";
    this.redraw();
  }

  seek(time_s) {
    this.time_s = Math.min(DATA.duration_s, Math.max(0, time_s));
    this.redraw();
  }

  /** Tell an attempt's story. Stepping to it also moves the replay to its end. */
  choose(attempt, isStep = false) {
    if (!this.listed.includes(attempt)) this.list("all");
    Object.assign(this, { chosen: attempt, chosenRow: this.run.row(attempt) });
    byId("place").value = `${number(this.listed.indexOf(attempt) + 1)} / ${number(this.listed.length)}`;
    this.story.show(attempt);
    this.timeline.reveal(this.chosenRow.vehicle);
    this.seek(isStep ? this.chosenRow.end_s : this.time_s);
  }

  list(choice) {
    const { run } = this;
    byId("cause").value = choice;
    this.listed =
      choice === "all"
        ? run.all
        : choice === "lost"
          ? run.lost
          : run.all.filter((attempt) => `is:${run.attempts.outcome[attempt]}` === choice);
  }

  redraw() {
    this.pending ||= requestAnimationFrame(() => {
      this.pending = 0;
      if (this.isPlaying) {
        const now_ms = performance.now();
        this.seek(this.time_s + (Math.min(now_ms - this.last_ms, 250) / 1000) * this.speed);
        this.last_ms = now_ms;
        if (this.time_s >= DATA.duration_s) this.play(false);
      }
      this.draw();
    });
  }

  draw() {
    const { run, time_s } = this,
      counts = run.changes.states.map(() => 0),
      version = document.createElement("span");
    this.map?.drawFleet(time_s, MARKED_FOR_PLAYING_S * this.speed, this.chosenRow);
    this.timeline.draw(time_s, this.chosenRow);
    byId("time").value = time_s;
    if (this.isPlaying && performance.now() - this.worded_ms < WORDS_EVERY_MS) return;
    this.worded_ms = performance.now();
    if (run.tracks) version.textContent = ` · version ${number(run.tracks.version[run.frameAt(time_s)])}`;
    byId("clock").replaceChildren(`${number(time_s)} s`, version);
    for (let vehicle = 0; vehicle < run.vehicles; vehicle++) counts[run.changes.state[run.changeAt(vehicle, time_s)]]++;
    for (const figure of document.querySelectorAll("[data-state]")) {
      figure.textContent = counts[run.changes.states.indexOf(figure.dataset.state)];
    }
  }

  wireZoom(name, zoomBy) {
    for (const [way, factor] of [
      ["in", 2],
      ["out", 0.5],
    ]) {
      byId(`${name}-${way}`).onclick = () => {
        zoomBy(factor);
        this.redraw();
      };
    }
  }

  wireTimeline() {
    const { timeline } = this;
    this.wireZoom("timeline", (factor) => timeline.zoomBy(factor, this.time_s));
    timeline.element.onscroll = () => this.redraw();
    timeline.canvas.onclick = (event) => {
      const { time_s, attempt } = timeline.pick(pointerIn(timeline.canvas, event));
      this.seek(time_s);
      if (attempt !== undefined) this.choose(attempt);
    };
  }

  wireMap() {
    const { map } = this,
      { canvas } = map;
    let dragged_px = 0;
    this.wireZoom("map", (factor) => {
      map.zoomBy(factor);
      canvas.style.touchAction = map.zoom > 1 ? "none" : ""; // until then a finger scrolls the page
    });
    canvas.onpointerdown = (event) => {
      dragged_px = 0;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      dragged_px += Math.hypot(event.movementX, event.movementY);
      map.pan(event.movementX, event.movementY);
      this.redraw();
    };
    canvas.onclick = (event) => {
      const target = dragged_px < 5 && map.targetAt(pointerIn(canvas, event));
      const attempt = target
        ? (target.attempt ?? this.run.attemptAt(target.vehicle, this.time_s, Infinity))
        : undefined;
      if (attempt !== undefined) this.choose(attempt);
    };
  }

  wireStory() {
    const showFirst = (choice) => {
      this.list(choice);
      this.choose(this.listed[0], true);
    };
    byId("cause").onchange = (event) => showFirst(event.target.value);
    for (const link of document.querySelectorAll("[data-outcome]"))
      link.onclick = () => showFirst(`is:${link.dataset.outcome}`);
    for (const [id, step] of [
      ["previous", -1],
      ["next", 1],
    ]) {
      byId(id).onclick = () =>
        this.choose(this.listed.at((this.listed.indexOf(this.chosen) + step) % this.listed.length), true);
    }
    showFirst(byId("cause").value);
  }
}

const charted = drawCharts(),
  loaded = await Run.load();
const player = new Player(loaded, loaded.all.length ? new Story(loaded) : null);
await Promise.all([charted, player.story?.charted]);
document.body.dataset.ready = "true";
