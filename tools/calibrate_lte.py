"""Fit the LTE preset's uplink to the Dortmund drive tests, and check it on runs that the fit has not seen.

    python tools/calibrate_lte.py ul.csv

The file is the uplink data of github.com/BenSliwa/DDS, its runs joined under one header with the columns `run`,
`unix_s`, `rsrp_dbm`, `payload_mib` and `throughput_mibps`. Two parameters are fitted: the gain of the sites'
receive antennas, and the power-control target. Everything else is the preset's.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from fedcav_sim.radio.cellular import uplink_bps, uplink_sinr
from fedcav_sim.radio.settings import CellSettings, NetworkSettings

BAND_EDGES_DBM = [-np.inf, -110, -100, -90, -80, np.inf]
BANDS = ["below -110", "-110 to -100", "-100 to -90", "-90 to -80", "-80 and above"]
PRESET = NetworkSettings.model_validate({"cell": "lte"}).cell
FITTED = {"combining_gain_db": range(13), "power_control_dbm": range(-96, -73)}
SPLITS = 20
TYPICAL_VEHICLES = 30  # in a cell; the measurements include whatever traffic there was


def read_uploads(path: Path) -> pd.DataFrame:
    """Three phones, one per operator, rode in each drive. Runs that overlap in time are one drive."""
    uploads = pd.read_csv(path)
    runs = uploads.groupby("run")["unix_s"].agg(["min", "max"]).sort_values("min")
    drives = (runs["min"] > runs["max"].cummax().shift()).cumsum()
    uploads = uploads.query("payload_mib >= 4")
    return uploads.assign(
        band=pd.cut(uploads["rsrp_dbm"], BAND_EDGES_DBM, right=False, labels=BANDS),
        drive=uploads["run"].map(drives),
        measured_bps=uploads["throughput_mibps"] * 2**20,
    )


def predicted_bps(settings: CellSettings, uploads: pd.DataFrame) -> np.ndarray:
    """Payload over time, start-up included, for a vehicle alone in a typically loaded cell among cells as full."""
    load = settings.base_load + TYPICAL_VEHICLES * settings.load_per_vehicle
    per_subcarrier_dbm = settings.site_power_dbm - 10 * np.log10(12 * settings.blocks)
    sinr = uplink_sinr(settings, 10 ** ((uploads["rsrp_dbm"].to_numpy() - per_subcarrier_dbm) / 10), load)
    rate_bps = [uplink_bps(settings, [pair], settings.blocks * (1 - load))[0] for pair in sinr.T.tolist()]
    bits = uploads["payload_mib"].to_numpy() * 8 * 2**20
    return bits / (bits / np.maximum(rate_bps, 1) + settings.startup_s + settings.latency_s)


def band_ratios(predictions_bps: np.ndarray, uploads: pd.DataFrame) -> np.ndarray:
    """Median prediction over median measurement, for each band (last axis)."""
    bands = [(uploads["band"] == band).to_numpy() for band in BANDS]
    measured_bps = uploads["measured_bps"].to_numpy()
    return np.stack(
        [np.median(predictions_bps[..., rows], axis=-1) / np.median(measured_bps[rows]) for rows in bands], -1
    )


def cross_validate(uploads: pd.DataFrame) -> tuple[np.ndarray, CellSettings]:
    """Each split's error by band on its unseen half, and the fit to all runs."""
    options = [PRESET.model_copy(update=dict(zip(FITTED, values, strict=True))) for values in product(*FITTED.values())]
    predictions_bps = np.array([predicted_bps(option, uploads) for option in options])

    def fit(rows: np.ndarray) -> int:
        misses = np.log(band_ratios(predictions_bps[:, rows], uploads[rows]).clip(1e-9))[:, 1:]
        return int((misses**2).sum(axis=1).argmin())

    drives, errors = np.sort(uploads["drive"].unique()), []
    for seed in range(SPLITS):
        seen = uploads["drive"].isin(np.random.default_rng(seed).permutation(drives)[: len(drives) // 2]).to_numpy()
        errors.append(band_ratios(predictions_bps[fit(seen), ~seen], uploads[~seen]) - 1)
    return np.array(errors), options[fit(np.ones(len(uploads), bool))]


def main() -> None:
    uploads = read_uploads(Path(sys.argv[1]))
    errors, best = cross_validate(uploads)
    print(f"{len(uploads):,} uploads in {uploads['drive'].nunique()} drives.")
    print("Fit to all:", *(f"{key}={getattr(best, key)}" for key in FITTED), "\n")
    misses = np.abs(predicted_bps(PRESET, uploads) / uploads["measured_bps"] - 1)
    print(f"The preset misses a single upload by {misses.median():.0%} at the median.\n")
    print("| RSRP (dBm) | Uploads | Measured (Mbit/s) | Preset | Held-out error, median | Worst |\n" + "|---" * 6 + "|")
    preset_ratios = band_ratios(predicted_bps(PRESET, uploads), uploads)
    for band, ratio, held_out in zip(BANDS, preset_ratios, np.abs(errors).T, strict=True):
        measured = uploads.loc[uploads["band"] == band, "measured_bps"] / 1e6
        print(
            f"| {band} | {len(measured):,} | {measured.median():.1f} | {ratio * measured.median():.1f} "
            f"| {np.median(held_out):.0%} | {held_out.max():.0%} |"
        )


if __name__ == "__main__":
    main()
