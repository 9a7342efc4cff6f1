"""An OpenStreetMap extract, made into a SUMO network and building footprints."""

import re
import shutil
from pathlib import Path

from fedcav_sim.traffic import sumo
from fedcav_sim.traffic.watchdog import scratch_folder

NETWORK_FILE = "map.net.xml.gz"
BUILDINGS_FILE = "buildings.poly.xml.gz"
_NETWORK_OPTIONS = (
    *("geometry.remove", "ramps.guess", "junctions.join", "tls.guess-signals", "tls.discard-simple", "tls.join"),
    *("sidewalks.guess", "crossings.guess", "no-turnarounds.except-deadend"),
)
_BUILDINGS_ONLY = (
    '<polygonTypes><polygonType id="building" name="building" color="0.75,0.7,0.65" layer="1"/></polygonTypes>'
)


def import_osm(extract: Path, folder: Path) -> None:
    """Write `NETWORK_FILE` and `BUILDINGS_FILE` into `folder`. Only roads that cars may use are kept."""
    with scratch_folder() as scratch:
        readable = extract.resolve()
        if re.search("[,;]", str(readable)):  # SUMO reads these as the start of another file
            readable = shutil.copyfile(extract, scratch / "map.osm")
        roads = {"osm-files": readable, "output-file": NETWORK_FILE, "keep-edges.by-vclass": "passenger"}
        sumo.run("netconvert", roads | dict.fromkeys(_NETWORK_OPTIONS, "true"), folder, extract)
        types = scratch / "types.xml"
        types.write_text(_BUILDINGS_ONLY)
        buildings = {"osm-files": readable, "net-file": NETWORK_FILE, "output-file": BUILDINGS_FILE, "type-file": types}
        sumo.run("polyconvert", buildings | {"discard": "true", "all-attributes": "true"}, folder, extract)
