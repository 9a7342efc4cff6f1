// What the map and the timeline both draw with.

const COLOURS = DATA.colours;

/** The canvas's context, cleared and in CSS pixels, at the screen's own resolution. */
function surface(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  const ratio = Math.min(devicePixelRatio, 2),
    size = [width, height].map((side) => Math.max(1, Math.round(side * ratio)));
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  const context = canvas.getContext("2d");
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  context.clearRect(0, 0, width, height);
  return Object.assign(context, { font: "11px system-ui, sans-serif", lineCap: "round", lineJoin: "round" });
}

/** The least of 1, 2, 5, 10, 20 ... that is at least `least`. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= least);
}

function addLine(context, points) {
  points.forEach(([x, y], index) => (index ? context.lineTo(x, y) : context.moveTo(x, y)));
}

function stroke(context, lines, colour, width) {
  context.beginPath();
  for (const points of lines) addLine(context, points);
  Object.assign(context, { strokeStyle: colour, lineWidth: width }).stroke();
}

function fill(context, outline, colour) {
  context.beginPath();
  addLine(context, outline);
  context.closePath();
  Object.assign(context, { fillStyle: colour }).fill();
}

function dot(context, [x, y], radius, colour, edge) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  Object.assign(context, { fillStyle: colour }).fill();
  if (edge) Object.assign(context, { strokeStyle: edge, lineWidth: 0.8 }).stroke();
}

/** The mark of a lost attempt. */
function cross(context, at, reach) {
  stamp(context, at, `cross ${reach}`, (own, [x, y]) => {
    const arms = [reach, -reach].map((rise) => [
      [x - reach, y - rise],
      [x + reach, y + rise],
    ]);
    stroke(own, arms, COLOURS.ink, reach * 0.85);
    stroke(own, arms, COLOURS.lost, reach * 0.45);
  });
}

const STAMPS = new Map(),
  STAMP_PX = 16;

/** Draws a small mark, by copying it from where `draw(context, centre)` drew it once. That is much faster. */
function stamp(context, [x, y], name, draw) {
  if (!STAMPS.has(name)) {
    STAMPS.set(name, document.createElement("canvas"));
    draw(surface(STAMPS.get(name), STAMP_PX, STAMP_PX), [STAMP_PX / 2, STAMP_PX / 2]);
  }
  context.drawImage(STAMPS.get(name), x - STAMP_PX / 2, y - STAMP_PX / 2, STAMP_PX, STAMP_PX);
}

function pointerIn(canvas, event) {
  const { left, top } = canvas.getBoundingClientRect();
  return [event.clientX - left - canvas.clientLeft, event.clientY - top - canvas.clientTop];
}
