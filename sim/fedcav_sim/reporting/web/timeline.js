// A row for each vehicle over time. Only the rows in view are drawn, so any fleet scrolls.

const LEFT_PX = 36,
  RIGHT_PX = 12,
  AXIS_PX = 30;

class Timeline {
  constructor(element, run) {
    const canvas = element.firstElementChild,
      row_px = run.vehicles <= 20 ? 16 : 11,
      whole_px = AXIS_PX + run.vehicles * row_px + 3;
    const height = Math.min(whole_px, run.atlas ? 250 : 400);
    Object.assign(this, { element, canvas, run, row_px, height, rows: document.createElement("canvas") });
    Object.assign(this, { from_s: 0, span_s: DATA.duration_s || 1 });
    element.style.height = `${height + 2}px`;
    canvas.style.height = `${height}px`;
    element.lastElementChild.style.height = `${whole_px - height}px`;
  }

  zoomBy(factor, time_s) {
    const whole_s = DATA.duration_s || 1;
    this.span_s = Math.min(whole_s, Math.max(whole_s / 4096, this.span_s / factor));
    this.startAt(time_s - this.span_s / 2);
  }

  startAt(from_s) {
    this.from_s = Math.max(0, Math.min(DATA.duration_s - this.span_s, from_s));
  }

  reveal(vehicle) {
    const y = this.top(vehicle);
    if (y < AXIS_PX || y > this.height - this.row_px) this.element.scrollTop += y - (this.height + AXIS_PX) / 2;
  }

  x = (time_s) => LEFT_PX + (time_s - this.from_s) * this.px_per_s;

  top(vehicle) {
    return AXIS_PX + vehicle * this.row_px - this.element.scrollTop;
  }

  /** The time under a point, and the attempt if there is one. */
  pick([x, y]) {
    const time_s = this.from_s + (x - LEFT_PX) / this.px_per_s,
      vehicle = Math.floor((y - this.top(0)) / this.row_px);
    return { time_s, attempt: y < AXIS_PX ? undefined : this.run.attemptAt(vehicle, time_s, 5 / this.px_per_s) };
  }

  draw(time_s, chosen) {
    if (time_s < this.from_s || time_s > this.from_s + this.span_s) this.startAt(time_s - this.span_s / 5);
    const width = this.canvas.clientWidth,
      view = String([width, this.from_s, this.span_s, this.element.scrollTop]);
    if (view !== this.view) this.drawRows(width);
    this.view = view;
    const context = surface(this.canvas),
      { x } = this;
    context.drawImage(this.rows, 0, 0, width, this.height);
    if (chosen && this.top(chosen.vehicle) >= AXIS_PX - 2) {
      Object.assign(context, { strokeStyle: COLOURS.ink, lineWidth: 1.5 });
      context.strokeRect(
        x(chosen.start_s) - 2,
        this.top(chosen.vehicle) - 1,
        x(chosen.end_s) - x(chosen.start_s) + 4,
        this.row_px,
      );
    }
    stroke(
      context,
      [
        [
          [x(time_s), AXIS_PX - 12],
          [x(time_s), this.height],
        ],
      ],
      COLOURS.ink,
      1.2,
    );
  }

  drawRows(width) {
    const { run, row_px, height, from_s, x } = this,
      to_s = from_s + this.span_s,
      context = surface(this.rows, width, height);
    this.px_per_s = (width - LEFT_PX - RIGHT_PX) / this.span_s;
    const first = Math.floor(this.element.scrollTop / row_px);
    const vehicles = range(first, Math.min(run.vehicles, first + height / row_px));
    Object.assign(context, { textAlign: "right", textBaseline: "middle", font: "10px system-ui, sans-serif" });
    for (const vehicle of vehicles) {
      const y = this.top(vehicle);
      run.eachStretch(vehicle, from_s, to_s, (start_s, end_s, state) => {
        const inset = run.changes.states[state] === "waiting" ? (row_px - 5) / 2 : 0;
        context.fillStyle = run.colours[state];
        context.fillRect(x(start_s), y + inset, x(end_s) - x(start_s), row_px - 2 - 2 * inset);
      });
      Object.assign(context, { fillStyle: "#59636E" }).fillText(vehicle, LEFT_PX - 6, y + row_px / 2 - 1);
    }
    const times_s = run.aggregations_s.subarray(
      after(run.aggregations_s, from_s - 1e-9),
      after(run.aggregations_s, to_s),
    );
    const marks = [...new Set(times_s.map((time_s) => Math.round(x(time_s))))];
    context.fillStyle = `${COLOURS.aggregated}33`;
    if (times_s.length < width / 10) for (const at of marks) context.fillRect(at, AXIS_PX, 1, height);
    for (const vehicle of vehicles) {
      for (const attempt of run.attemptsOf[vehicle]) {
        const end_s = run.attempts.end_s[attempt],
          y = this.top(vehicle) + row_px / 2 - 1;
        if (run.isLost(attempt) && from_s <= end_s && end_s <= to_s) cross(context, [x(end_s), y], 3);
      }
    }
    Object.assign(context, { fillStyle: "white" }).fillRect(0, 0, width, AXIS_PX - 1);
    context.fillStyle = COLOURS.aggregated;
    for (const at of marks) context.fillRect(at - 0.25, AXIS_PX - 10, 1.5, 7);
    Object.assign(context, { fillStyle: "#59636E", textAlign: "center", font: "11px system-ui, sans-serif" });
    const step_s = roundStep(70 / this.px_per_s);
    for (const tick_s of range(Math.ceil(from_s / step_s) * step_s, to_s + step_s / 1e6, step_s)) {
      context.fillText(`${number(tick_s, 3)} s`, Math.min(x(tick_s), width - 24), 9);
      context.fillRect(x(tick_s), 15, 1, 3);
    }
  }
}
