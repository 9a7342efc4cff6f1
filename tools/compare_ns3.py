"""Run the same 802.11p transfers in ns-3 and here, and compare completion times and wall time.

Needs a C++ compiler and ns-3 (Debian 12: apt-get install g++ libns3-dev libgsl-dev). Then: python tools/compare_ns3.py
"""

import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import simpy

from fedcav_sim.engine.clock import TICKS_PER_S
from fedcav_sim.engine.transfers import SERVER
from fedcav_sim.engine.transport import Transport
from fedcav_sim.fleet.world import Road
from fedcav_sim.radio.dot11 import PACKET_BYTES
from fedcav_sim.radio.environment import RadioEnvironment
from fedcav_sim.radio.network import Network
from fedcav_sim.radio.settings import NetworkSettings
from fedcav_sim.traffic.fleet import Fleet
from fedcav_sim.traffic.settings import TrafficSettings
from fedcav_sim.traffic.source import Traffic, load_traffic

# The scenario defaults, less what the ns-3 program has no counterpart for.
SETTINGS = NetworkSettings.model_validate(
    {
        "cell": "off",
        "rsu": {"sites": [[0, 0]], "beacon_hz": 0, "association_s": 0, "startup_s": 0, "latency_s": 0},
        "line_of_sight": "always",
        "shadowing": False,
    }
)
MODEL_PACKETS = 8060  # YOLOv8n in fp32
SPEED_MPS = 13.9
# ns-3's ideal rate manager judges every OFDM step as if it were 20 MHz wide, so on 10 MHz it keeps this much in hand.
# The rest of our margin goes into ns-3's noise figure, and both then change step at the same received power.
NS3_OWN_MARGIN_DB = 10 * np.log10(2)


def senders(count: int, case: str) -> np.ndarray:
    """x, y, speed and whether it downloads, for each. Standing ones are 60 to 400 m away; the others in a column."""
    if case == "driving":
        return np.array([(-250 - 12 * index, 11, SPEED_MPS, 0) for index in range(count)])
    distances_m = np.linspace(60, 400, count) if count > 1 else [230]
    return np.array([(x_m, 11, 0, case == "half downloading" and index % 2) for index, x_m in enumerate(distances_m)])


def packets(count: int, case: str) -> int:
    """A whole model each, or what a column of vehicles can deliver before it has passed."""
    return min(MODEL_PACKETS, 30_000 // count) if case == "driving" else MODEL_PACKETS


def in_ns3(program: Path, poses: np.ndarray, packet_count: int) -> tuple[np.ndarray, float]:
    rsu = SETTINGS.rsu
    radio = [
        rsu.carrier_ghz * 1e9,
        rsu.power_dbm,
        rsu.antenna_gain_db,
        rsu.noise_figure_db + rsu.margin_db - NS3_OWN_MARGIN_DB,
        rsu.height_m,
    ]
    given = " ".join(map(str, [*radio, packet_count, len(poses), *poses.ravel()]))
    *finished_s, wall_s = map(float, subprocess.check_output([program], input=given, text=True).split())
    return np.array(finished_s), wall_s


def record(poses: np.ndarray, duration_s: int, folder: Path) -> Traffic:
    rows = [f"{t},v{i:02},{x + speed * t},{y}" for t in range(duration_s) for i, (x, y, speed, _) in enumerate(poses)]
    (folder / "trace.csv").write_text("\n".join(["time,id,x,y", *rows]))
    return load_traffic(TrafficSettings(source=folder / "trace.csv"), None, 0)


def here(traffic: Traffic, downloads: np.ndarray, packet_count: int) -> tuple[np.ndarray, float]:
    """Timed from the trace in memory, with the set-up of sites and coverage. The MAC's table is made once a process."""
    started_s, count = time.perf_counter(), len(traffic.trace.trips)
    env, road = (
        simpy.Environment(),
        Road(traffic.trace, Fleet([[trip] for trip in range(count)], np.empty(0), count)),
    )
    air = Transport(
        env, road, Network(RadioEnvironment(SETTINGS, traffic.trace, traffic.streets, 0)).for_fleet_of(count)
    )
    env.process(air.drive())
    finished_s = np.full(count, np.nan)
    ends = [(SERVER, vehicle) if downloads[vehicle] else (vehicle, SERVER) for vehicle in range(count)]
    transfers = [air.send(*pair, packet_count * PACKET_BYTES).done for pair in ends]
    for vehicle, transfer in enumerate(transfers):
        transfer.callbacks.append(lambda _, vehicle=vehicle: finished_s.put(vehicle, env.now / TICKS_PER_S))  # type: ignore[misc]
    env.run(env.all_of(transfers))
    return finished_s, time.perf_counter() - started_s


def main() -> None:
    with TemporaryDirectory() as scratch:
        program = Path(scratch, "dot11p")
        libraries = [f"-lns3-{name}" for name in ("core", "network", "mobility", "propagation", "wifi")]
        source = Path(__file__).with_name("ns3_dot11p.cc")
        subprocess.run(["g++", "-O2", "-std=c++17", source, "-o", program, *libraries], check=True)
        print("| Vehicles | Case | MB | ns-3 (s) | Ours (s) | Median error | ns-3 wall (s) | Ours (ms) | Ratio |")
        print("|---" * 9 + "|")
        errors, walls_s = [], []
        for case, counts in {"standing": (1, 5, 20), "driving": (1, 5, 20), "half downloading": (6,)}.items():
            for count in counts:
                poses, packet_count = senders(count, case), packets(count, case)
                theirs_s, their_wall_s = in_ns3(program, poses, packet_count)
                traffic = record(poses, int(1.5 * np.nanmax(theirs_s)) + 5, Path(scratch))
                runs = [here(traffic, poses[:, 3], packet_count) for _ in range(5)]
                ours_s, our_wall_s = runs[0][0], float(np.median([wall_s for _, wall_s in runs]))
                errors.append(np.abs(ours_s / theirs_s - 1))
                walls_s.append((their_wall_s, our_wall_s))
                print(
                    f"| {count} | {case} | {packet_count * PACKET_BYTES / 1e6:.1f} "
                    f"| {np.median(theirs_s):.1f} | {np.median(ours_s):.1f} | {np.median(errors[-1]):.1%} "
                    f"| {their_wall_s:.2f} | {our_wall_s * 1000:.1f} | {their_wall_s / our_wall_s:,.0f} |",
                    flush=True,
                )
    their_total_s, our_total_s = np.sum(walls_s, axis=0)
    print(
        f"\nAll transfers: median error {np.median(np.concatenate(errors)):.1%};",
        f"{their_total_s / our_total_s:,.0f} times faster.",
    )


if __name__ == "__main__":
    main()
