// The wheel, the mouse and the fingers on the map.

const WHEEL_PX_TO_DOUBLE = 250;
const WHEEL_PX_PER_UNIT = [1, 33, 400]; // by the event's deltaMode: pixels, lines or pages
const MOST_CLICK_PX = 5;

/** Zooms and pans the viewport, and then calls `onMove(isDrag)`. `onClick(point)` is for a press that went nowhere. */
function wireGestures(canvas, viewport, { onMove, onClick }) {
  const pressed = new Map(); // each pointer that is down, with where it is
  let dragged_px = 0;

  const onWheel = (event) => {
    if (event.deltaY >= 0 && viewport.zoom === 1 && !event.ctrlKey) return; // all is in view, so the page scrolls on
    event.preventDefault();
    const turned_px = event.deltaY * WHEEL_PX_PER_UNIT[event.deltaMode];
    const gain = event.ctrlKey && Math.abs(turned_px) < 50 ? 3 : 1; // a touchpad's pinch comes in small steps
    viewport.zoomBy(2 ** ((-gain * turned_px) / WHEEL_PX_TO_DOUBLE), pointerIn(canvas, event));
    onMove(false);
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });

  // While all is in view, one finger moving up or down scrolls the page. Two always belong to the map.
  const onTouch = (event) => {
    if (event.cancelable && (event.touches.length > 1 || viewport.zoom > 1)) event.preventDefault();
  };
  canvas.addEventListener("touchmove", onTouch, { passive: false });

  canvas.onpointerdown = (event) => {
    if (event.button) return;
    dragged_px = pressed.size ? Infinity : 0;
    pressed.set(event.pointerId, pointerIn(canvas, event));
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!pressed.has(event.pointerId)) return;
    const before = grip(pressed);
    const now = grip(pressed.set(event.pointerId, pointerIn(canvas, event)));
    const [dx, dy] = now.middle.map((px, axis) => px - before.middle[axis]);
    dragged_px += Math.hypot(dx, dy);
    viewport.pan(dx, dy);
    if (before.spread_px && now.spread_px) viewport.zoomBy(now.spread_px / before.spread_px, now.middle);
    onMove(pressed.size === 1 && dragged_px >= MOST_CLICK_PX && dragged_px < Infinity);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => pressed.delete(event.pointerId);
  canvas.onclick = (event) => {
    if (dragged_px < MOST_CLICK_PX) onClick(pointerIn(canvas, event));
  };
  canvas.ondblclick = (event) => {
    viewport.zoomBy(2, pointerIn(canvas, event));
    onMove(false);
  };
}

/** The point between the first two pointers, and how far apart they are. */
function grip(pressed) {
  const [first, second = first] = pressed.values();
  const middle = first.map((px, axis) => (px + second[axis]) / 2);
  return { middle, spread_px: Math.hypot(first[0] - second[0], first[1] - second[1]) };
}
