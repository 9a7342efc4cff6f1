// The symbols that the map, the timeline and their legends share. Each is drawn by a pen, around a point.

const SITE_CORNERS = {
  cell: [
    [0, -8],
    [7, 5],
    [-7, 5],
  ],
  rsu: box([-4, -4], 8, 8),
};

function box([x, y], width, height) {
  return [
    [x, y],
    [x + width, y],
    [x + width, y + height],
    [x, y + height],
  ];
}

function segment(from, to) {
  return [[from, to]];
}

/** The points, scaled and then moved to lie around another. */
function placed(points, [x, y], size = 1) {
  return points.map(([dx, dy]) => [x + dx * size, y + dy * size]);
}

/** The mark of a lost attempt. */
function drawCross(pen, at, reach) {
  pen.stamp(at, `cross ${reach}`, (own, [x, y]) => {
    const arms = [reach, -reach].flatMap((rise) => segment([x - reach, y - rise], [x + reach, y + rise]));
    own.lines(arms, COLOURS.ink, reach * 0.85);
    own.lines(arms, COLOURS.lost, reach * 0.45);
  });
}

/** A site. One that is down is black and struck through, since vehicles with no link are vermilion too. */
function drawSite(pen, at, link, isDown, size = 1) {
  if (isDown) pen.dot(at, 12 * size, "white", COLOURS.out_of_coverage);
  const corners = placed(SITE_CORNERS[link] ?? SITE_CORNERS.rsu, at, size);
  pen.shape([corners], isDown ? COLOURS.ink : "white", COLOURS.ink);
  if (isDown)
    pen.lines(
      [
        placed(
          [
            [-8, 8],
            [8, -8],
          ],
          at,
          size,
        ),
      ],
      COLOURS.out_of_coverage,
      2.5 * size,
    );
}

/** The sign of a weather, at each of the points. */
function drawWeather(pen, points, weather) {
  const strokes = points.flatMap((at) => DATA.weather_signs[weather].map((line) => placed(line, at)));
  pen.lines(strokes, COLOURS[weather], 1);
}
