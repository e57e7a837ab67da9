"""The radar, and a target's path as the radar sees it."""

from dataclasses import dataclass

import numpy as np

from echokind.errors import InputError

LIGHT_SPEED_M_S = 299_792_458.0


def check_between(what: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{what} is {value}. Give a number from {low:,.12g} to {high:,.12g}.")


def phasor(angle_rad: np.ndarray) -> np.ndarray:
    """exp(j angle). Whole turns are removed first, so that fast single-precision sines lose nothing."""
    turns = angle_rad / (2 * np.pi)
    angle = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
    result = np.empty(angle.shape, np.complex64)
    result.real, result.imag = np.cos(angle), np.sin(angle)
    return result


def complex_noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """White circular Gaussian noise of unit power."""
    return rng.standard_normal((*shape, 2), dtype=np.float32).view(np.complex64)[..., 0] * 0.5**0.5


@dataclass(frozen=True)
class Radar:
    """A coherent monostatic radar. The default is a C-band surveillance radar."""

    carrier_hz: float = 5.52e9
    prf: float = 10_000.0

    def __post_init__(self) -> None:
        check_between("The carrier, in Hz (such as 9.4e9),", self.carrier_hz, 1e7, 1e12)
        check_between("The PRF, in Hz,", self.prf, 10, 1e7)

    @property
    def wavelength_m(self) -> float:
        return LIGHT_SPEED_M_S / self.carrier_hz

    @property
    def phase_rad_m(self) -> float:
        """The phase that an echo gains for each metre that its scatterer comes closer."""
        return 4 * np.pi / self.wavelength_m


@dataclass(frozen=True)
class Track:
    """A level turn at constant speed, far from the radar.

    Aspect is the radar's bearing from the target's nose: 0 when it approaches, 180 when it recedes.
    Elevation is the target's angle above the radar's horizon.
    """

    speed_m_s: float = 0.0
    aspect_deg: float = 0.0
    turn_deg_s: float = 0.0
    elevation_deg: float = 0.0

    def aspect_rad(self, time_s: np.ndarray) -> np.ndarray:
        return np.radians(self.aspect_deg + self.turn_deg_s * time_s)

    def to_radar(self, time_s: np.ndarray) -> np.ndarray:
        """Unit vectors (times, 3) towards the radar, in the target's axes: forward, left, up."""
        aspect, elevation = self.aspect_rad(time_s), np.radians(self.elevation_deg)
        level = np.cos(elevation)
        return np.stack([level * np.cos(aspect), level * np.sin(aspect), np.full_like(aspect, -np.sin(elevation))], -1)

    def approach_m(self, time_s: np.ndarray) -> np.ndarray:
        """How much closer the target is than at time zero: the chord of its turn, along the line of sight."""
        chord_m = self.speed_m_s * time_s * np.sinc(self.turn_deg_s * time_s / 360)
        return chord_m * self.to_radar(time_s / 2)[:, 0]
