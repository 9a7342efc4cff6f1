"""The roads of a closed fleet: a ring or a grid, centred on the origin, as SUMO files."""

from itertools import pairwise, product
from pathlib import Path

import numpy as np

from fedcav.cache import cached, source_sha256
from fedcav_sim.traffic import sumo
from fedcav_sim.traffic.settings import MAX_FLEET_SPEED_MPS, TrafficSettings

NETWORK_FILE = "roads.net.xml"
SHAPES_FILE = "quarters.poly.xml"
_QUARTERS = {"north-east": (1, 1), "north-west": (-1, 1), "south-west": (-1, -1), "south-east": (1, -1)}
_POINTS_PER_QUARTER = 33
_KERB_M = 10.0
_MARGIN_M = 50.0
_NETCONVERT = {
    "node-files": "nodes.xml",
    "edge-files": "edges.xml",
    "output-file": NETWORK_FILE,
    "offset.disable-normalization": "true",
    "no-turnarounds": "true",
    "default.speed": MAX_FLEET_SPEED_MPS,
    "junctions.limit-turn-speed": -1,
}

type _Nodes = dict[str, complex]
"""Each junction's place, as x + iy in metres."""
type _Roads = dict[tuple[str, str], np.ndarray]
"""The points of the road from one junction to another."""


def closed_roads(settings: TrafficSettings) -> Path:
    """The folder in the cache that holds the `NETWORK_FILE` and `SHAPES_FILE` of `traffic.source`."""
    is_ring = settings.source == "ring"
    size = (settings.ring_length_m, settings.ring_one_way) if is_ring else (settings.grid_blocks, settings.grid_block_m)

    def build(folder: Path) -> None:
        nodes, roads, middle_m = _ring(settings.ring_length_m) if is_ring else _grid(settings)
        if not (is_ring and settings.ring_one_way):
            roads |= {(end, start): points_m[::-1] for (start, end), points_m in roads.items()}
        _write_network(folder, nodes, roads, settings.source)
        _write_quarters(folder / SHAPES_FILE, max(node.real for node in nodes.values()) + _MARGIN_M, middle_m)

    return cached("roads", [settings.source, size, sumo.sumo_version(), source_sha256(__file__)], build)


def _ring(length_m: float) -> tuple[_Nodes, _Roads, float]:
    """A circle of four roads, anticlockwise; and the x and y of the kerb halfway along the north-east one."""
    radius_m = length_m / (2 * np.pi)
    arc_m = radius_m * np.exp(0.5j * np.pi * np.linspace(0, 1, _POINTS_PER_QUARTER))
    names = ["east", "north", "west", "south"]
    roads = {ends: arc_m * 1j**turns for turns, ends in enumerate(pairwise([*names, names[0]]))}
    return {start: points_m[0] for (start, _), points_m in roads.items()}, roads, (radius_m + _KERB_M) / 2**0.5


def _grid(settings: TrafficSettings) -> tuple[_Nodes, _Roads, float]:
    """Square blocks, with roads to the east and north; and the x and y of the middle of the north-east quarter."""
    lines_m = (np.arange(settings.grid_blocks + 1) - settings.grid_blocks / 2) * settings.grid_block_m
    nodes = {f"x{i}y{j}": complex(x_m, y_m) for (i, x_m), (j, y_m) in product(enumerate(lines_m), repeat=2)}
    roads = {}
    for along, across in product(range(settings.grid_blocks), range(len(lines_m))):
        for form in ("x{0}y{1}", "x{1}y{0}"):
            start = form.format(along, across)
            end = form.format(along + 1, across)
            roads[start, end] = np.array([nodes[start], nodes[end]])
    return nodes, roads, lines_m[-1] / 2 + _KERB_M


def _write_network(folder: Path, nodes: _Nodes, roads: _Roads, subject: object) -> None:
    """Write the network, in which no junction makes a vehicle wait or slow down."""
    node_lines = [
        f'<node id="{name}" x="{at_m.real:.2f}" y="{at_m.imag:.2f}" type="unregulated"/>'
        for name, at_m in nodes.items()
    ]
    edge_lines = [
        f'<edge id="{start}-{end}" from="{start}" to="{end}" shape="{_shape(points_m)}"/>'
        for (start, end), points_m in roads.items()
    ]
    (folder / "nodes.xml").write_text("\n".join(["<nodes>", *node_lines, "</nodes>"]))
    (folder / "edges.xml").write_text("\n".join(["<edges>", *edge_lines, "</edges>"]))
    sumo.run("netconvert", _NETCONVERT, folder, subject)


def _write_quarters(path: Path, reach_m: float, middle_m: float) -> None:
    """Write a district for each quarter of the map, and a point of interest of type `quarter` in it."""
    lines = []
    for name, (east, north) in _QUARTERS.items():
        corners_m = reach_m * np.array([0, east, complex(east, north), north * 1j])
        lines.append(f'<poly id="{name}" type="district" color="gray" shape="{_shape(corners_m)}"/>')
        lines.append(f'<poi id="{name}" type="quarter" x="{east * middle_m:.2f}" y="{north * middle_m:.2f}"/>')
    path.write_text("\n".join(["<additional>", *lines, "</additional>"]))


def _shape(points_m: np.ndarray) -> str:
    return " ".join(f"{point.real:.2f},{point.imag:.2f}" for point in points_m)
