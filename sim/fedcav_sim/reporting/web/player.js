// The time of the replay, the controls that change it, and the drawing of each moment.

const MARKED_FOR_PLAYING_S = 2;
const WORDS_EVERY_MS = 150; // figures that change any faster cannot be read

class Player {
  time_s = 0;
  isPlaying = false;
  /** The row of the attempt whose story is told, and the vehicle that was searched for. The Chooser sets them. */
  chosen;
  vehicle;
  isFollowing = false;
  /** Called after each drawing. */
  onDrawn = () => {};

  constructor(run) {
    Object.assign(this, { run, timeline: new Timeline(byId("timeline"), run), targets: [] });
    if (run.atlas) Object.assign(this, { map: new FleetMap(run), viewport: new Viewport(run.atlas.bounds_m) });
    byId("play").onclick = () => this.play(!this.isPlaying);
    byId("time").oninput = (event) => this.seek(event.target.valueAsNumber);
    byId("speed").onchange = byId("timeline").onscroll = () => this.redraw();
    addEventListener("resize", () => this.redraw());
    this.#wireClock();
  }

  get speed() {
    return Number(byId("speed").value);
  }

  /** What the map and the timeline draw. */
  get moment() {
    const { time_s, chosen, vehicle } = this;
    return { time_s, chosen, vehicle, markedFor_s: MARKED_FOR_PLAYING_S * this.speed };
  }

  play(isPlaying) {
    if (isPlaying && this.time_s >= DATA.duration_s) this.time_s = 0;
    Object.assign(this, { isPlaying, last_ms: performance.now() });
    byId("play").textContent = isPlaying ? "Pause" : "Play";
    this.redraw();
  }

  seek(time_s) {
    this.time_s = clamp(time_s, 0, DATA.duration_s);
    this.timeline.revealTime(this.time_s);
    this.redraw();
  }

  follow(isFollowing) {
    this.isFollowing = isFollowing;
    byId("follow")?.setAttribute("aria-pressed", isFollowing);
    this.redraw();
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
    const { timeline } = this;
    if (this.map) this.#drawMap(byId("map"));
    timeline.draw(new CanvasPen(timeline.canvas), timeline.frame, this.moment);
    byId("time").value = this.time_s;
    if (!this.isPlaying || !(performance.now() - this.worded_ms < WORDS_EVERY_MS)) this.#writeWords();
    this.onDrawn();
  }

  #drawMap(canvas) {
    const viewport = Object.assign(this.viewport, { width: canvas.clientWidth, height: canvas.clientHeight });
    const followed_m = this.isFollowing && this.run.position(this.vehicle, this.time_s);
    if (followed_m) viewport.show(followed_m);
    this.targets = this.map.draw(new CanvasPen(canvas), viewport, this.moment);
  }

  #writeWords() {
    const { run, time_s, vehicle } = this;
    const states = range(0, run.vehicles).map((one) => run.stateAt(one, time_s));
    this.worded_ms = performance.now();
    if (!this.isTyping) byId("clock").value = rounded(time_s, this.isPlaying ? 0 : 2);
    for (const figure of document.querySelectorAll("[data-state]")) {
      figure.textContent = states.filter((state) => state === figure.dataset.state).length;
    }
    const doing = (one) =>
      run.atlas && !run.position(one, time_s) ? "has not driven yet" : `is ${spaced(states[one])}`;
    byId("situation").textContent = [
      vehicle === undefined ? "" : `${vehicleName(vehicle)} ${doing(vehicle)}.`,
      run.atlas ? situationAt(run, time_s) : "",
    ].join(" ");
  }

  #wireClock() {
    const clock = byId("clock");
    clock.onfocus = () => {
      this.play(false);
      clock.select();
    };
    clock.oninput = () => {
      this.isTyping = true;
      clock.setCustomValidity("");
    };
    clock.onchange = () => {
      const time_s = parseTime(clock.value);
      this.isTyping = !(time_s <= rounded(DATA.duration_s + 0.005, 2));
      if (!this.isTyping) return this.seek(time_s);
      clock.setCustomValidity(`Type seconds from 0 to ${rounded(DATA.duration_s, 2)}, or minutes and seconds as 2:30.`);
      if (document.activeElement === clock) clock.reportValidity();
    };
    clock.onblur = () => {
      this.isTyping = false;
      clock.setCustomValidity("");
      this.redraw();
    };
  }
}
