"""How weather and light colour a frame."""

import cv2
import numpy as np

from fedcav_sim.camera.conditions import Conditions

# Sky at the top and at the horizon by day; distance at which haze takes 63 % of a colour; share of direct sun.
_WEATHER = {
    "clear": ((96, 150, 222), (196, 216, 236), 900.0, 0.45),
    "overcast": ((150, 157, 168), (200, 203, 208), 500.0, 0.22),
    "rain": ((108, 116, 128), (158, 164, 172), 220.0, 0.18),
    "fog": ((188, 191, 194), (200, 202, 204), 85.0, 0.15),
    "snow": ((176, 183, 194), (216, 220, 226), 170.0, 0.2),
}
# Tint of the light on surfaces, on the top of the sky and on the horizon; what headlamps add up close; sensor noise.
_LIGHT = {
    "day": ((1.0, 1.0, 1.0), (1.0, 1.0, 1.0), (1.0, 1.0, 1.0), 0.0, 1.5),
    "dusk": ((0.78, 0.66, 0.6), (0.62, 0.52, 0.62), (1.0, 0.72, 0.52), 0.1, 2.5),
    "night": ((0.34, 0.33, 0.38), (0.07, 0.08, 0.14), (0.2, 0.19, 0.24), 0.4, 3.5),
}
_HEADLAMP_REACH_M = 28.0


class Atmosphere:
    """The colours of sky, sunlight, haze and sensor noise, for a camera with this heading in these conditions."""

    def __init__(self, conditions: Conditions, heading_rad: float) -> None:
        self.weather = conditions.weather
        self.lamps_on = conditions.light != "day"
        top, horizon, self._haze_m, self._sun_share = _WEATHER[conditions.weather]
        tint, top_tint, horizon_tint, self._headlamps, self._noise = _LIGHT[conditions.light]
        self._tint = np.array(tint) * (0.85 if conditions.weather == "rain" else 1.0)
        self.sky_top = np.multiply(top, top_tint)
        self.horizon = np.multiply(horizon, horizon_tint)
        bearing_rad = np.radians(235) - heading_rad
        self._to_sun = np.array([0.75 * np.sin(bearing_rad), 0.75 * np.cos(bearing_rad), 0.66])

    def shade(self, colours: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """The colours, brighter for surfaces that face the sun. Normals are right, ahead, up."""
        return colours * (1 - self._sun_share * (0.5 - 0.6 * (normals @ self._to_sun)))[..., None]

    def seen(self, colours: np.ndarray, distance_m: np.ndarray, glows: np.ndarray | bool = False) -> np.ndarray:
        """The colours of surfaces this far away. Those that glow need no light."""
        distance_m = distance_m[..., None]
        light = self._tint + self._headlamps / (1 + (distance_m / _HEADLAMP_REACH_M) ** 2)
        lit = colours * np.where(np.asarray(glows)[..., None], 1.0, light)
        return (self.horizon + (lit - self.horizon) * np.exp(-distance_m / self._haze_m)).clip(0, 255)

    def precipitate(self, canvas: np.ndarray, rng: np.random.Generator) -> None:
        """Draw rain or snow, if any falls."""
        if self.weather not in ("rain", "snow"):
            return
        size = np.array(canvas.shape[1::-1])
        starts = rng.random((150, 1, 2)) * size
        fall = np.array([0.015, 0.06] if self.weather == "rain" else [0.003, 0.008]) * size[1]
        strokes = np.concatenate([starts, starts + fall * rng.uniform(0.5, 1.5, (150, 1, 1))], axis=1).astype(np.int32)
        colour = (self._tint**0.5 * (170 if self.weather == "rain" else 245)).tolist()
        cv2.polylines(canvas, strokes, False, colour, 1)

    def expose(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What the sensor records: a little noise, more in the dark."""
        noise = (rng.random((*image.shape[:2], 1), np.float32) - 0.5) * (self._noise * 12**0.5)
        return (image * np.float32(rng.uniform(0.9, 1.1)) + noise).clip(0, 255).astype(np.uint8)
