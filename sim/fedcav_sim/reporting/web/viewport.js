// Which part of the map is in view, and where that puts each place on the screen.

const MOST_ZOOM = 64;

class Viewport {
  /** At a zoom of 1 the bounds just fit. */
  constructor(bounds_m, width = 1, height = 1) {
    Object.assign(this, { bounds_m, width, height });
    this.showAll();
  }

  /** Pixels to a metre. */
  get scale() {
    const [west, south, east, north] = this.bounds_m;
    return this.zoom * Math.min(this.width / (east - west), this.height / (north - south));
  }

  showAll() {
    const [west, south, east, north] = this.bounds_m;
    this.show([(west + east) / 2, (south + north) / 2], 1);
  }

  show([x_m, y_m], zoom = this.zoom) {
    const [west, south, east, north] = this.bounds_m;
    this.centre_m = [clamp(x_m, west, east), clamp(y_m, south, north)];
    this.zoom = clamp(zoom, 1, MOST_ZOOM);
  }

  /** The same view on a picture of another size. */
  resized(width, height) {
    return Object.assign(new Viewport(this.bounds_m, width, height), { centre_m: this.centre_m, zoom: this.zoom });
  }

  /** Zooms so that what is at this point of the screen stays there. */
  zoomBy(factor, point = [this.width / 2, this.height / 2]) {
    const held_m = this.toMap(point);
    this.show(this.centre_m, this.zoom * factor);
    const [x, y] = this.toScreen(held_m);
    this.pan(point[0] - x, point[1] - y);
  }

  pan(dx, dy) {
    this.show(this.toMap([this.width / 2 - dx, this.height / 2 - dy]));
  }

  toScreen([x_m, y_m]) {
    const { scale, centre_m } = this;
    return [this.width / 2 + (x_m - centre_m[0]) * scale, this.height / 2 - (y_m - centre_m[1]) * scale];
  }

  toMap([x, y]) {
    const { scale, centre_m } = this;
    return [centre_m[0] + (x - this.width / 2) / scale, centre_m[1] - (y - this.height / 2) / scale];
  }

  project(shapes) {
    return shapes.map((points) => points.map((at_m) => this.toScreen(at_m)));
  }

  /** A test of whether anything of these bounds is in view. */
  get overlaps() {
    const [left, bottom] = this.toMap([-20, this.height + 20]);
    const [right, top] = this.toMap([this.width + 20, -20]);
    return ([west, south, east, north]) => west <= right && left <= east && south <= top && bottom <= north;
  }
}

/** West, south, east and north of the points. */
function boundsOf(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]).sort((a, b) => a - b));
  return [xs[0], ys[0], xs.at(-1), ys.at(-1)];
}
