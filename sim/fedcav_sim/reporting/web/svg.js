// A pen that draws an SVG picture. canvas.js says what each method does.

class SvgPen {
  #parent;
  #clips = 0;

  constructor(width, height) {
    this.svg = this.#parent = this.#add("svg", {
      width,
      height,
      viewBox: `0 0 ${width} ${height}`,
      "font-family": "system-ui, sans-serif",
      "fill-rule": "evenodd",
      "clip-rule": "evenodd",
      "stroke-linecap": "round",
      "stroke-linejoin": "round",
    });
  }

  toString() {
    return new XMLSerializer().serializeToString(this.svg);
  }

  lines(lines, stroke, width, dash) {
    const style = { fill: "none", stroke, "stroke-width": width, "stroke-dasharray": dash?.join(" ") };
    this.#add("path", { d: svgPath(lines), ...style });
  }

  shape(rings, fill, stroke) {
    this.#add("path", { d: svgPath(rings, "Z"), fill, stroke, "stroke-width": stroke && 1.4 });
  }

  rect([x, y], width, height, fill) {
    this.#add("rect", { x, y, width, height, fill });
  }

  dot([cx, cy], r, fill, stroke) {
    this.#add("circle", { cx, cy, r, fill, stroke, "stroke-width": stroke && 0.8 });
  }

  text(text, [x, y], { colour = COLOURS.ink, align = "start", size = 11, isBold = false, halo } = {}) {
    const style = {
      x,
      y: y + 0.35 * size,
      "font-size": size,
      "font-weight": isBold ? "bold" : undefined,
      "text-anchor": align.replace("center", "middle"),
    };
    if (halo) this.#add("text", { ...style, fill: halo, stroke: halo, "stroke-width": 3 }).textContent = text;
    this.#add("text", { ...style, fill: colour }).textContent = text;
  }

  faded(opacity, draw) {
    this.#group({ opacity }, draw);
  }

  within(rings, draw) {
    const id = `clip-${this.#clips++}`;
    this.#add("clipPath", { id }).append(this.#add("path", { d: svgPath(rings, "Z") }));
    this.#group({ "clip-path": `url(#${id})` }, draw);
  }

  stamp(at, name, draw) {
    draw(this, at);
  }

  background(kept, size, causes, draw) {
    draw(this);
  }

  #group(attributes, draw) {
    const outer = this.#parent;
    this.#parent = this.#add("g", attributes);
    draw();
    this.#parent = outer;
  }

  #add(tag, attributes) {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) {
      if (value !== undefined) element.setAttribute(name, typeof value === "number" ? rounded(value, 2) : value);
    }
    this.#parent?.append(element);
    return element;
  }
}

function svgPath(lines, ending = "") {
  const drawn = lines.filter((points) => points.length);
  return drawn.map((points) => `M${points.map((at) => at.map((px) => rounded(px, 2))).join("L")}${ending}`).join("");
}
