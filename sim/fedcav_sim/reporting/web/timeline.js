// A row for each vehicle over time. On the screen only the rows in view are drawn, so any fleet scrolls.

const LEFT_PX = 36;
const RIGHT_PX = 12;
const AXIS_PX = 30;
const CROSS_PX = 5; // how far from its middle a cross can be clicked

class Timeline {
  constructor(element, run) {
    const canvas = element.firstElementChild;
    const row_px = run.vehicles <= 20 ? 16 : 11;
    Object.assign(this, { element, canvas, run, row_px, kept: {}, from_s: 0, span_s: DATA.duration_s || 1 });
    this.height = Math.min(this.heightOf(run.vehicles), run.atlas ? 250 : 400);
    element.style.height = `${this.height + 2}px`;
    canvas.style.height = `${this.height}px`;
    element.lastElementChild.style.height = `${this.heightOf(run.vehicles) - this.height}px`;
  }

  /** The part that is on the screen: its size, and how far it is scrolled. */
  get frame() {
    return { width: this.canvas.clientWidth, height: this.height, scrolled_px: this.element.scrollTop };
  }

  heightOf(rows) {
    return AXIS_PX + rows * this.row_px + 3;
  }

  show(from_s, span_s = this.span_s) {
    const whole_s = DATA.duration_s || 1;
    this.span_s = clamp(span_s, whole_s / 4096, whole_s);
    this.from_s = clamp(from_s, 0, whole_s - this.span_s);
  }

  zoomBy(factor, time_s) {
    this.show(0, this.span_s / factor);
    this.show(time_s - this.span_s / 2);
  }

  revealTime(time_s) {
    if (time_s < this.from_s || time_s > this.from_s + this.span_s) this.show(time_s - this.span_s / 5);
  }

  revealVehicle(vehicle) {
    const y = this.#scales(this.frame).top(vehicle);
    if (y < AXIS_PX || y > this.height - this.row_px) this.element.scrollTop += y - (this.height + AXIS_PX) / 2;
  }

  /** What is under a point: a `vehicle`'s number, or a `time_s` and perhaps an `attempt`. Crosses come first. */
  pick([x, y]) {
    const { run } = this;
    const { top, px_per_s } = this.#scales(this.frame);
    const time_s = this.from_s + (x - LEFT_PX) / px_per_s;
    const vehicle = Math.floor((y - top(0) + 1) / this.row_px);
    if (y < AXIS_PX - 1 || vehicle >= run.vehicles) return { time_s };
    const loss = run.lossAt(vehicle, time_s, CROSS_PX / px_per_s);
    if (loss !== undefined) return { time_s: run.attempts.end_s[loss], attempt: loss };
    return x < LEFT_PX - CROSS_PX ? { vehicle } : { time_s, attempt: run.attemptAt(vehicle, time_s, 5 / px_per_s) };
  }

  /** Draws the moment, as the Player gives it. */
  draw(pen, frame, { time_s, chosen, vehicle }) {
    const { width, height, scrolled_px } = frame;
    const { x, top } = this.#scales(frame);
    const causes = [this.from_s, this.span_s, scrolled_px];
    pen.background(this.kept, [width, height], causes, (own) => {
      own.within([box([0, AXIS_PX - 1], width, height - AXIS_PX + 1)], () => this.#drawRows(own, frame));
      this.#drawAxis(own, frame);
    });
    pen.within([box([0, AXIS_PX - 2], width, height - AXIS_PX)], () => {
      if (vehicle !== undefined) {
        pen.faded(0.2, () => pen.rect([0, top(vehicle) - 1], width, this.row_px, COLOURS.aggregated));
      }
      if (chosen) {
        const corner = [x(chosen.start_s) - 2, top(chosen.vehicle) - 1];
        const outline = box(corner, x(chosen.end_s) - x(chosen.start_s) + 4, this.row_px);
        pen.lines([[...outline, corner]], COLOURS.ink, 1.5);
      }
    });
    pen.lines(segment([x(time_s), AXIS_PX - 12], [x(time_s), height]), COLOURS.ink, 1.2);
  }

  #scales({ width, scrolled_px }) {
    const px_per_s = (width - LEFT_PX - RIGHT_PX) / this.span_s;
    const x = (time_s) => LEFT_PX + (time_s - this.from_s) * px_per_s;
    return { px_per_s, x, top: (vehicle) => AXIS_PX + vehicle * this.row_px - scrolled_px };
  }

  /** The pixels across at which there is an aggregation. */
  #aggregations(frame) {
    const { aggregations_s } = this.run;
    const [first, last] = [this.from_s - 1e-9, this.from_s + this.span_s].map((at_s) => after(aggregations_s, at_s));
    return [...new Set(aggregations_s.subarray(first, last).map(this.#scales(frame).x).map(Math.round))];
  }

  #drawRows(pen, frame) {
    const { run, row_px, from_s } = this;
    const { x, top } = this.#scales(frame);
    const to_s = from_s + this.span_s;
    const last = Math.min(run.vehicles, (frame.scrolled_px + frame.height - this.heightOf(0)) / row_px);
    const vehicles = range(Math.floor(frame.scrolled_px / row_px), last);
    const middle = (vehicle) => top(vehicle) + row_px / 2 - 1;
    for (const vehicle of vehicles) {
      run.eachStretch(vehicle, from_s, to_s, (start_s, end_s, code) => {
        const state = run.changes.states[code];
        const inset = state === "waiting" ? (row_px - 5) / 2 : 0;
        pen.rect([x(start_s), top(vehicle) + inset], x(end_s) - x(start_s), row_px - 2 - 2 * inset, COLOURS[state]);
      });
      pen.text(vehicle, [LEFT_PX - 6, middle(vehicle)], { colour: COLOURS.quiet, align: "end", size: 10 });
    }
    const marks = this.#aggregations(frame);
    if (marks.length < frame.width / 10) {
      pen.faded(0.2, () => marks.forEach((at) => pen.rect([at, AXIS_PX], 1, frame.height, COLOURS.aggregated)));
    }
    for (const vehicle of vehicles) {
      for (const attempt of run.attemptsOf[vehicle]) {
        const end_s = run.attempts.end_s[attempt];
        if (run.isLost(attempt) && from_s <= end_s && end_s <= to_s) drawCross(pen, [x(end_s), middle(vehicle)], 3);
      }
    }
  }

  #drawAxis(pen, frame) {
    const { from_s } = this;
    const { x, px_per_s } = this.#scales(frame);
    const to_s = from_s + this.span_s;
    for (const { start_s, end_s } of this.run.atlas?.outages ?? []) {
      const [left, right] = [start_s, end_s ?? Infinity].map((at_s) => x(clamp(at_s, from_s, to_s)));
      pen.rect([left, AXIS_PX - 13], right - left, 2, COLOURS.ink);
    }
    for (const at of this.#aggregations(frame)) pen.rect([at - 0.25, AXIS_PX - 10], 1.5, 7, COLOURS.aggregated);
    const step_s = roundStep(70 / px_per_s);
    for (const tick_s of range(Math.ceil(from_s / step_s) * step_s, to_s + step_s / 1e6, step_s)) {
      const at = [Math.min(x(tick_s), frame.width - 24), 8];
      pen.text(`${number(tick_s, 3)} s`, at, { colour: COLOURS.quiet, align: "center" });
      pen.rect([x(tick_s), 14], 1, 3, COLOURS.quiet);
    }
  }
}
