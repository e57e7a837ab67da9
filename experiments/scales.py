"""How large the experiments are, and their simulated data. Test flights are never training flights."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from echokind import simulate

PRF = simulate.Radar().prf
TRAINING_SEED, TEST_SEED = 0, 1
N_STRANGE_TYPES, N_STRANGE_FLIGHTS = 8, 4
DOPPLER_SNR_DB = (-5.0, 15.0)


class Size(NamedTuple):
    width: int
    depth: int
    heads: int


class Samples(NamedTuple):
    signals: list[np.ndarray]
    labels: np.ndarray
    groups: np.ndarray


@dataclass(frozen=True)
class ProfileScale:
    network: Size
    n_cells: int
    n_flights: int  # of each aircraft, for training and again for testing
    n_profiles: int  # in a training flight
    n_test_profiles: int
    n_outliers: int  # in training
    n_strangers: int  # outliers in the test
    n_seen: int  # profiles that CNN-BERT draws from its training set, however small that is


@dataclass(frozen=True)
class DopplerScale:
    network: Size
    dwells: tuple[int, ...]
    n_flights: int  # of each rotorcraft
    n_test_flights: int
    n_rounds: int  # of the dwell lengths, in a flight
    epochs: int


@dataclass(frozen=True)
class Scale:
    name: str
    profiles: ProfileScale
    doppler: DopplerScale


SCALES = {
    scale.name: scale
    for scale in (
        Scale(
            "reduced",
            ProfileScale(Size(48, 3, 4), 64, 8, 256, 64, 2000, 800, n_seen=12_000),
            DopplerScale(Size(32, 5, 2), (341, 682, 1024), 30, 12, n_rounds=3, epochs=5),
        ),
        Scale(
            "full",
            ProfileScale(Size(768, 6, 8), 256, 8, 5745, 200, 16_000, 1600, n_seen=1_378_800),
            DopplerScale(Size(384, 5, 6), (1024, 2048, 3072), 91, 10, n_rounds=15, epochs=80),
        ),
    )
}


def one_from_each_frame(n_samples: int, frame: int) -> np.ndarray:
    """The CNN-BERT paper's sampling: consecutive samples form frames, and one is drawn from each."""
    starts = np.arange(n_samples // frame) * frame
    return starts + np.random.default_rng(frame).integers(frame, size=len(starts))


@cache
def training_profiles(scale: ProfileScale, frame: int) -> tuple[Samples, np.ndarray]:
    """The three aircraft and ten types of outlier, both cut to one profile in `frame`."""
    signals, labels, groups = simulate.gather(
        simulate.aircraft_flights(
            n_flights=scale.n_flights, n_profiles=scale.n_profiles, n_cells=scale.n_cells, seed=TRAINING_SEED
        )
    )
    rows = one_from_each_frame(len(labels), frame)
    outliers = simulate.outlier_profiles(scale.n_outliers, scale.n_cells, seed=TRAINING_SEED)
    return Samples([signals[row] for row in rows], labels[rows], groups[rows]), outliers[::frame]


@cache
def held_out_profiles(scale: ProfileScale) -> tuple[Samples, list[np.ndarray]]:
    """New flights of the three aircraft, and of types that no model has met, from the same radar."""
    known = simulate.aircraft_flights(
        n_flights=scale.n_flights, n_profiles=scale.n_test_profiles, n_cells=scale.n_cells, seed=TEST_SEED
    )
    strangers = simulate.aircraft_flights(
        simulate.random_aircraft(N_STRANGE_TYPES, TEST_SEED),
        N_STRANGE_FLIGHTS,
        n_profiles=scale.n_strangers // (N_STRANGE_TYPES * N_STRANGE_FLIGHTS),
        n_cells=scale.n_cells,
        seed=TEST_SEED,
    )
    return Samples(*simulate.gather(known)), simulate.gather(strangers)[0]


@cache
def _flights(scale: DopplerScale, held_out: bool, snr_db: tuple[float, float]) -> list[simulate.Flight]:
    return simulate.rotorcraft_flights(
        simulate.PAPER_ROTORCRAFT,
        scale.n_test_flights if held_out else scale.n_flights,
        duration_s=scale.n_rounds * sum(scale.dwells) / PRF,
        snr_db=snr_db,
        seed=TEST_SEED if held_out else TRAINING_SEED,
    )


def dwells(scale: DopplerScale, *, held_out: bool, snr_db: float | None = None, clean: bool = False) -> Samples:
    """The ViT paper's three rotorcraft, at one SNR or over the whole range."""
    flights = _flights(scale, held_out, DOPPLER_SNR_DB if snr_db is None else (snr_db, snr_db))
    return Samples(*simulate.gather(flights, scale.dwells, clean=clean))
