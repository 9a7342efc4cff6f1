"""Build the maps that ship in maps/. They are our own drawings, not surveys: python tools/build_maps.py"""

import gzip
import re
from collections.abc import Callable, Iterator
from itertools import pairwise, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import shapely

from fedcav_sim.scenario.shipped import DOWNTOWN_DEMAND
from fedcav_sim.traffic import sumo
from fedcav_sim.traffic.demand import Demand
from fedcav_sim.traffic.settings import DemandSettings

MAPS = Path(__file__).resolve().parents[1] / "maps"

# Lanes each way, speed in m/s, priority, and the widths of cycle lane and pavement.
ROADS = {
    "arterial": (2, 13.9, 5, 1.5, 3.0),
    "street": (1, 11.1, 2, 1.5, 2.5),
    "motorway": (3, 33.3, 9, 0.0, 0.0),
    "ramp": (1, 22.2, 4, 0.0, 0.0),
    "country": (1, 22.2, 3, 0.0, 0.0),
}
# Storeys from and to, frontage from and to in metres, and the share of plots built on.
DISTRICTS = {
    "centre": (6, 16, 22, 40, 1.0),
    "old_town": (3, 6, 10, 18, 1.0),
    "harbour": (2, 4, 30, 55, 0.8),
    "gardens": (2, 4, 12, 20, 0.7),
}


class Drawing:
    def __init__(self, name: str) -> None:
        self.name = name
        self.rng = np.random.default_rng(sum(name.encode()))
        self.nodes: list[str] = []
        self.edges: list[str] = []
        self.shapes: list[str] = []

    def node(self, name: str, x_m: float, y_m: float, control: str = "priority") -> None:
        self.nodes.append(f'<node id="{name}" x="{x_m:.1f}" y="{y_m:.1f}" type="{control}"/>')

    def road(self, start: str, end: str, kind: str, both_ways: bool = True) -> None:
        lanes, speed_mps, priority, cycle_m, pavement_m = ROADS[kind]
        extras = f'bikeLaneWidth="{cycle_m}" sidewalkWidth="{pavement_m}"' if pavement_m else ""
        barred = "pedestrian" if kind == "country" else "pedestrian bicycle"
        for a, b in [(start, end), (end, start)][: 1 + both_ways]:
            self.edges.append(
                f'<edge id="{a}-{b}" from="{a}" to="{b}" numLanes="{lanes}" speed="{speed_mps}" '
                f'priority="{priority}" disallow="{barred}" {extras}/>'
            )

    def polygon(self, name: str, kind: str, outline: shapely.Polygon, height_m: float | None = None) -> None:
        shape = " ".join(f"{x:.1f},{y:.1f}" for x, y in outline.exterior.coords)
        look = 'color="0.75,0.7,0.65" fill="1" layer="1"' if height_m else 'color="0.4,0.5,0.7" fill="0" layer="-1"'
        height = f'<param key="height" value="{height_m:.0f}"/>' if height_m else ""
        self.shapes.append(f'<poly id="{name}" type="{kind}" {look} shape="{shape}">{height}</poly>')

    def building(self, outline: shapely.Polygon, storeys: int) -> None:
        self.polygon(f"b{len(self.shapes)}", "building", outline, 3.2 * storeys + 1)

    def save(self, demand: DemandSettings | None = None, duration_s: float = 0) -> None:
        folder = MAPS / self.name
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory() as scratch:
            work = Path(scratch)
            (work / "nodes.xml").write_text("\n".join(["<nodes>", *self.nodes, "</nodes>"]))
            (work / "edges.xml").write_text("\n".join(["<edges>", *self.edges, "</edges>"]))
            options = {
                "node-files": "nodes.xml",
                "edge-files": "edges.xml",
                "output-file": "net.xml",
                "offset.disable-normalization": "true",
                "crossings.guess": "true",
                "no-turnarounds.except-deadend": "true",
                "tls.cycle.time": 60,
                "junctions.corner-detail": 2,
            }
            sumo.run("netconvert", options, work, self.name)
            texts = {
                "net": re.sub(r"<!--.*?-->\s*", "", (work / "net.xml").read_text(), flags=re.DOTALL),
                "poly": "\n".join(["<additional>", *self.shapes, "</additional>\n"]),
            }
            if demand:
                Demand(work / "net.xml", seed=1).write(work / "routes.xml", demand, duration_s)
                texts["rou"] = (work / "routes.xml").read_text()
        for part, text in texts.items():
            (folder / f"{self.name}.{part}.xml.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
        options = {"net-file": f"{self.name}.net.xml.gz", "additional-files": f"{self.name}.poly.xml.gz"}
        options |= {"time-to-teleport": "120", "ignore-junction-blocker": "20"}
        configs = {self.name: options}
        if demand:
            configs[f"{self.name}_fixed"] = options | {
                "route-files": f"{self.name}.rou.xml.gz",
                "end": f"{duration_s:g}",
            }
        for stem, own in configs.items():
            lines = [f'    <{name} value="{value}"/>' for name, value in own.items()]
            (folder / f"{stem}.sumocfg").write_text("\n".join(["<configuration>", *lines, "</configuration>\n"]))


def city(name: str, xs_m: list[float], ys_m: list[float], is_arterial: Callable[[int], bool]) -> Drawing:
    """A grid of uneven blocks, with signals along the arterials and a district in each quarter."""
    drawing = Drawing(name)
    kind = lambda line: "arterial" if is_arterial(line) else "street"  # noqa: E731
    for (i, x_m), (j, y_m) in product(enumerate(xs_m), enumerate(ys_m)):
        drawing.node(f"x{i}y{j}", x_m, y_m, "traffic_light" if is_arterial(i) or is_arterial(j) else "priority")
        if i:
            drawing.road(f"x{i - 1}y{j}", f"x{i}y{j}", kind(j))
        if j:
            drawing.road(f"x{i}y{j - 1}", f"x{i}y{j}", kind(i))
        for side, dx, dy in (("w", -1, 0), ("e", 1, 0), ("s", 0, -1), ("n", 0, 1)):
            leaves_grid = not (0 <= i + dx < len(xs_m) and 0 <= j + dy < len(ys_m))
            if leaves_grid and is_arterial(j if dx else i):
                drawing.node(f"{side}{j if dx else i}", x_m + 110 * dx, y_m + 110 * dy)
                drawing.road(f"x{i}y{j}", f"{side}{j if dx else i}", "arterial")

    west, south, east, north = xs_m[0] - 120, ys_m[0] - 120, xs_m[-1] + 120, ys_m[-1] + 120
    middle_x, middle_y = xs_m[len(xs_m) // 2], ys_m[len(ys_m) // 2]
    quarters = {
        "centre": shapely.box(west, south, middle_x, middle_y),
        "harbour": shapely.box(middle_x, south, east, middle_y),
        "old_town": shapely.box(west, middle_y, middle_x, north),
        "gardens": shapely.box(middle_x, middle_y, east, north),
    }
    for district, outline in quarters.items():
        drawing.polygon(district, "district", outline)

    def block_edges(lines_m: list[float]) -> Iterator[tuple[float, float]]:
        setbacks_m = [0, *(12.5 if is_arterial(line) else 9.0 for line in range(len(lines_m))), 0]
        bounds_m = [lines_m[0] - 110, *lines_m, lines_m[-1] + 110]
        for (low_m, low_setback_m), (high_m, high_setback_m) in pairwise(zip(bounds_m, setbacks_m, strict=True)):
            yield low_m + low_setback_m, high_m - high_setback_m

    for (x0, x1), (y0, y1) in product(block_edges(xs_m), block_edges(ys_m)):
        district = next(name for name, outline in quarters.items() if outline.contains(shapely.Point(x0 + 1, y0 + 1)))
        build_block(drawing, (x0, y0, x1, y1), district)
    return drawing


def build_block(drawing: Drawing, bounds_m: tuple[float, float, float, float], district: str) -> None:
    """Line the four sides of a block with buildings, around a courtyard."""
    fewest, most, narrowest_m, widest_m, built = DISTRICTS[district]
    x0, y0, x1, y1 = bounds_m
    depth_m, rng = 20.0, drawing.rng
    sides = [(x0, x1, y0, 1, True), (x0, x1, y1, -1, True)]
    sides += [(y0 + depth_m, y1 - depth_m, x, inward, False) for x, inward in ((x0, 1), (x1, -1))]
    for start_m, end_m, front_m, inward, runs_east in sides:
        plots = max(1, round((end_m - start_m) / rng.uniform(narrowest_m, widest_m)))
        cuts = np.concatenate([[0], np.cumsum(rng.uniform(0.7, 1.3, plots))])
        for a, b in pairwise(start_m + cuts / cuts[-1] * (end_m - start_m)):
            near, far = sorted((front_m + inward * rng.uniform(0, 2), front_m + inward * depth_m))
            if rng.random() < built:
                outline = shapely.box(a, near, b, far) if runs_east else shapely.box(near, a, far, b)
                drawing.building(outline, int(rng.integers(fewest, most + 1)))


def highway() -> Drawing:
    """Six kilometres of motorway in a long bend, with one exit and one entry each way."""
    drawing = Drawing("highway")
    y_m = lambda x_m: 250 * np.sin(x_m / 6000 * 2 * np.pi)  # noqa: E731
    xs_m = range(0, 6001, 500)
    for side, offset_m, order in (("e", -2, xs_m), ("w", 2, xs_m[::-1])):
        for x_m in xs_m:
            drawing.node(f"{side}{x_m}", x_m, y_m(x_m) + offset_m)
        for a, b in pairwise(order):
            drawing.road(f"{side}{a}", f"{side}{b}", "motorway", both_ways=False)
        drawing.node(f"{side}_off", order[5] + (order[6] - order[5]) * 0.7, y_m(3000) + 75 * offset_m)
        drawing.node(f"{side}_on", order[6] + (order[7] - order[6]) * 0.3, y_m(3000) + 95 * offset_m)
        drawing.road(f"{side}{order[5]}", f"{side}_off", "ramp", both_ways=False)
        drawing.road(f"{side}_on", f"{side}{order[7]}", "ramp", both_ways=False)
    drawing.polygon("west", "district", shapely.box(-100, -500, 3000, 500))
    drawing.polygon("east", "district", shapely.box(3000, -500, 6100, 500))
    drawing.polygon("tunnel", "tunnel", shapely.box(4200, -500, 4700, 500))
    return drawing


def rural() -> Drawing:
    """Five villages, kilometres apart, on country roads."""
    drawing = Drawing("rural")
    villages = {"alder": (0, 0), "birch": (3200, 500), "cedar": (5200, 3000), "dell": (2200, 2900), "elm": (-300, 3600)}
    gates = {"w": (-1, 0), "e": (1, 0), "s": (0, -1), "n": (0, 1)}
    for village, (x_m, y_m) in villages.items():
        drawing.node(village, x_m, y_m)
        drawing.polygon(village, "district", shapely.box(x_m - 900, y_m - 900, x_m + 900, y_m + 900))
        drawing.shapes.append(f'<poi id="{village}_mast" type="village" x="{x_m + 12}" y="{y_m + 12}"/>')
        for gate, (dx, dy) in gates.items():
            drawing.node(f"{village}_{gate}", x_m + 200 * dx, y_m + 200 * dy)
            drawing.road(village, f"{village}_{gate}", "street")
            for along_m, side in product(range(35, 190, 26), (-1, 1)):
                x, y = x_m + along_m * dx + 18 * side * dy, y_m + along_m * dy + 18 * side * dx
                if drawing.rng.random() < 0.8:
                    drawing.building(shapely.box(x - 7, y - 7, x + 7, y + 7), int(drawing.rng.integers(1, 3)))
    for link in (
        "alder_e birch_w",
        "birch_e cedar_s",
        "cedar_w dell_e",
        "dell_s birch_n",
        "dell_w elm_e",
        "elm_s alder_n",
    ):
        start, end = link.split()
        drawing.road(start, end, "country")
    return drawing


def main() -> None:
    downtown = city("downtown", [0, 130, 280, 420, 540, 690, 830], [0, 120, 260, 380, 520, 650], lambda n: n in (1, 4))
    downtown.save(DemandSettings.model_validate(DOWNTOWN_DEMAND), 1800)
    blocks_m = np.random.default_rng(0).uniform(170, 250, (2, 14)).round(-1).cumsum(axis=1)
    city("metro", [0, *blocks_m[0]], [0, *blocks_m[1][:12]], lambda line: line % 3 == 1).save()
    highway().save()
    rural().save()


if __name__ == "__main__":
    main()
