// A pen that draws on a canvas. The map and the timeline draw with it, or with the SvgPen, which has the same methods.

const COLOURS = DATA.colours;
const STAMPS = new Map();
const STAMP_PX = 16;

class CanvasPen {
  /** Clears the canvas. Sizes are in CSS pixels, and the canvas gets `ratio` of its own for each. */
  constructor(canvas, width = canvas.clientWidth, height = canvas.clientHeight, ratio = Math.min(devicePixelRatio, 2)) {
    const size = [width, height].map((side) => Math.max(1, Math.round(side * ratio)));
    if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
    const context = Object.assign(canvas.getContext("2d"), { lineCap: "round", lineJoin: "round" });
    context.setTransform(ratio, 0, 0, ratio, 0, 0);
    context.clearRect(0, 0, width, height);
    Object.assign(this, { canvas, context, ratio });
  }

  lines(lines, colour, width, dash = []) {
    this.#trace(lines);
    this.context.setLineDash(dash);
    this.#stroke(colour, width);
    this.context.setLineDash([]);
  }

  /** A polygon. A ring inside another is a hole. */
  shape(rings, colour, edge) {
    this.#trace(rings, true);
    Object.assign(this.context, { fillStyle: colour }).fill("evenodd");
    if (edge) this.#stroke(edge, 1.4);
  }

  rect([x, y], width, height, colour) {
    Object.assign(this.context, { fillStyle: colour }).fillRect(x, y, width, height);
  }

  dot([x, y], radius, colour, edge) {
    this.context.beginPath();
    this.context.arc(x, y, radius, 0, 2 * Math.PI);
    Object.assign(this.context, { fillStyle: colour }).fill();
    if (edge) this.#stroke(edge, 0.8);
  }

  /** `align` is start, center or end. A `halo` keeps the text legible over a map. */
  text(text, [x, y], { colour = COLOURS.ink, align = "start", size = 11, isBold = false, halo } = {}) {
    const font = `${isBold ? "bold " : ""}${size}px system-ui, sans-serif`;
    Object.assign(this.context, { font, fillStyle: colour, textAlign: align, textBaseline: "middle" });
    if (halo) Object.assign(this.context, { strokeStyle: halo, lineWidth: 3 }).strokeText(text, x, y);
    this.context.fillText(text, x, y);
  }

  faded(opacity, draw) {
    this.context.globalAlpha = opacity;
    draw();
    this.context.globalAlpha = 1;
  }

  /** Shows only what `draw` puts inside the polygon. */
  within(rings, draw) {
    this.context.save();
    this.#trace(rings, true);
    this.context.clip("evenodd");
    draw();
    this.context.restore();
  }

  /** A small mark, copied from where `draw(pen, centre)` drew it once. That is much faster. */
  stamp([x, y], name, draw) {
    const key = `${name} ${this.ratio}`;
    if (!STAMPS.has(key)) {
      STAMPS.set(key, document.createElement("canvas"));
      draw(new CanvasPen(STAMPS.get(key), STAMP_PX, STAMP_PX, this.ratio), [STAMP_PX / 2, STAMP_PX / 2]);
    }
    this.context.drawImage(STAMPS.get(key), x - STAMP_PX / 2, y - STAMP_PX / 2, STAMP_PX, STAMP_PX);
  }

  /** A background, which `kept` holds so that `draw(pen)` is called only when one of the `causes` has changed. */
  background(kept, [width, height], causes, draw) {
    const key = String([width, height, this.ratio, causes]);
    kept.canvas ??= document.createElement("canvas");
    if (key !== kept.key) draw(new CanvasPen(kept.canvas, width, height, this.ratio));
    kept.key = key;
    this.context.drawImage(kept.canvas, 0, 0, width, height);
  }

  #trace(lines, isClosed = false) {
    const { context } = this;
    context.beginPath();
    for (const points of lines) {
      points.forEach(([x, y], index) => (index ? context.lineTo(x, y) : context.moveTo(x, y)));
      if (isClosed) context.closePath();
    }
  }

  #stroke(colour, width) {
    Object.assign(this.context, { strokeStyle: colour, lineWidth: width }).stroke();
  }
}

function pointerIn(canvas, event) {
  const { left, top } = canvas.getBoundingClientRect();
  return [event.clientX - left - canvas.clientLeft, event.clientY - top - canvas.clientTop];
}
