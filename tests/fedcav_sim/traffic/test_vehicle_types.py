from pathlib import Path

import pytest

from fedcav_sim.traffic.settings import Kind
from fedcav_sim.traffic.vehicle_types import kind_named, read_vehicle_types


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (Kind.CYCLIST, "avgbicycle ebike cargobike2 DEFAULT_BIKETYPE escooter slowmoped motorcycle"),
        (Kind.PEDESTRIAN, "avgpedestrian DEFAULT_PEDTYPE"),
        (Kind.BUS, "minibus citybus busline12 pt_bus"),
        (Kind.TRUCK, "heavytruck semitrailer LKW"),
        (Kind.OTHER, "lightrail citytram rail_urban"),
        (Kind.CAR, "business robust speedy training stopped recycled personal DEFAULT_VEHTYPE taxi"),
    ],
)
def test_a_types_name_gives_its_kind(kind, names):
    assert {name: kind_named(name) for name in names.split()} == dict.fromkeys(names.split(), kind)


def test_the_class_outranks_the_shape_the_name_and_the_distribution():
    Path("types.xml").write_text(
        """<additional>
        <vTypeDistribution id="bicycles">
            <vType id="slow" length="1.8"/> <vType id="escort" vClass="passenger"/>
        </vTypeDistribution>
        <vType id="after"/> <vType id="long"/> <vTypeDistribution id="trucks" vTypes="long"/>
        <vType id="avgbicycle" vClass="ignoring"/> <vType id="bus_lane_user" vClass="taxi"/>
        <vType id="hauler" vClass="truck" guiShape="bus"/> <vType id="gondola" vClass="cable_car"/>
        </additional>"""
    )
    bodies = read_vehicle_types([Path("types.xml")])
    assert bodies["slow"].length_m == 1.8
    assert {name: body.kind.name for name, body in bodies.items()} == {
        "slow": "CYCLIST",
        "escort": "CAR",
        "after": "CAR",
        "long": "TRUCK",
        "avgbicycle": "CYCLIST",
        "bus_lane_user": "CAR",
        "hauler": "TRUCK",
        "gondola": "OTHER",
    }
