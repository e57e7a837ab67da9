from dataclasses import replace

import numpy as np
import pytest

from echokind.simulate import (
    AIRCRAFT,
    Aircraft,
    Radar,
    Track,
    aircraft_flights,
    outlier_profiles,
    random_aircraft,
    range_profiles,
)

CELL_M = 299_792_458 / (2 * 400e6)
NOW = np.zeros(1)


def points(*positions_m, fuselage_m=None):
    n = len(positions_m)
    return Aircraft("points", np.array(positions_m, float), np.ones(n), np.zeros((n, 3)), fuselage_m)


def profiles(aircraft, aspect_deg=0, time_s=NOW, turn_deg_s=0, **options):
    track = Track(aspect_deg=aspect_deg, turn_deg_s=turn_deg_s)
    return range_profiles(aircraft, track, time_s, rng=np.random.default_rng(0), **options)


def test_profiles_match_a_hamming_weighted_frequency_sweep():
    positions_m = np.random.default_rng(0).uniform(-15, 15, (6, 3))
    nearer_m = positions_m @ [np.cos(0.5), np.sin(0.5), 0]
    offset = np.fft.fftfreq(256)
    sweep = np.exp(4j * np.pi * np.outer(5.52e9 + 400e6 * offset, nearer_m) / 299_792_458).sum(axis=1)
    expected = np.fft.fftshift(np.fft.ifft(sweep * (0.54 + 0.46 * np.cos(2 * np.pi * offset)))) / 0.54
    np.testing.assert_allclose(profiles(points(*positions_m), np.degrees(0.5))[0], expected, atol=0.03)


def test_range_resolution_is_that_of_the_bandwidth():
    shifts = np.linspace(-2, 2, 401)
    response = np.abs(profiles(points((0, 0, 0)), time_s=0 * shifts, shift_cells=shifts)[:, 128])
    assert np.ptp(shifts[response > 0.5**0.5]) == pytest.approx(1.30, abs=0.03)  # Hamming's 3 dB width, in c/2B


@pytest.mark.parametrize("aspect_deg", [0, 40, 75, 150])
def test_projected_length_with_the_nose_nearer_on_approach(aspect_deg):
    nose, tail = (np.abs(profiles(points((x, 0, 0)), aspect_deg)[0]).argmax() for x in (15, -15))
    assert tail - nose == pytest.approx(30 * np.cos(np.radians(aspect_deg)) / CELL_M, abs=1)


def test_two_centres_in_a_cell_cancel_a_quarter_wavelength_apart():
    null_deg = np.degrees(np.arcsin(Radar().wavelength_m / 4 / 2))
    pair = points((0, 1, 0), (0, -1, 0))
    assert [np.abs(profiles(pair, aspect)[0, 128]) for aspect in (0, null_deg)] == pytest.approx([2, 0], abs=0.02)


def test_the_fuselage_hides_its_far_side():
    aerial = points((0, 2, 0), fuselage_m=(10, 1.5, 1.5))
    near, ahead, far = (np.linalg.norm(profiles(aerial, aspect)) for aspect in (90, 0, 270))
    assert (ahead / near, far / near) == pytest.approx((1, 0.15), abs=0.02)


def test_a_propeller_modulates_its_cells_at_the_blade_rate():
    blade_s = 60 / 1245 / 4
    time_s = np.array([0, 0.4 * blade_s, blade_s])
    first, between, next_blade = profiles(AIRCRAFT["an-26"], 30, time_s)
    np.testing.assert_allclose(first, next_blade, atol=1e-3)
    assert 1 <= np.sum(np.abs(first - between) > 0.05) <= 10
    still = profiles(replace(AIRCRAFT["an-26"], propellers=()), 30, time_s)
    np.testing.assert_array_equal(still[0], still[1])


def test_a_shift_wraps_round_the_window():
    shifted = profiles(AIRCRAFT["yak-42"], 20, shift_cells=120)
    np.testing.assert_allclose(shifted, np.roll(profiles(AIRCRAFT["yak-42"], 20), 120), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "size_m"), [("yak-42", (36.4, 34.9)), ("an-26", (23.8, 29.2)), ("citation", (14.4, 15.9))]
)
def test_length_and_span(name, size_m):
    assert np.ptp(AIRCRAFT[name].positions_m, axis=0)[:2] == pytest.approx(size_m)


def test_snr_is_as_asked():
    for flight in aircraft_flights(n_flights=1, n_profiles=600, n_cells=128, snr_db=(6, 6)):
        assert (flight.samples.dtype, flight.samples.shape) == (np.float32, (600, 128))
        noise = np.mean(flight.samples[flight.clean == 0] ** 2)
        assert 10 * np.log10(np.mean(flight.clean**2) / noise) == pytest.approx(6, abs=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_six_flights_cover_every_aspect(seed):
    flights = aircraft_flights(["citation"], 6, n_profiles=1, seed=seed)
    aspects = np.concatenate([flight.track.aspect_rad(np.linspace(0, flight.duration_s)) for flight in flights])
    assert np.histogram(np.arccos(np.cos(aspects)), 18, (0, np.pi))[0].min() > 0  # left and right look alike


def test_random_types_differ_and_repeat():
    types = random_aircraft(30, seed=1)
    assert len({aircraft.name for aircraft in types + random_aircraft(30, seed=2)}) == 60
    assert max(aircraft.extent_m for aircraft in types) > 3 * min(aircraft.extent_m for aircraft in types)
    assert 0 < sum(bool(aircraft.propellers) for aircraft in types) < 30
    np.testing.assert_array_equal(random_aircraft(1, seed=1)[0].positions_m, types[0].positions_m)
    assert random_aircraft(1, seed=1, prefix="other")[0].extent_m != types[0].extent_m


@pytest.mark.parametrize(("n_profiles", "n_cells"), [(1, 256), (7, 16), (203, 16), (50, 4099)])
def test_outliers_of_any_size(n_profiles, n_cells):
    outliers = outlier_profiles(n_profiles, n_cells)
    assert (outliers.shape, outliers.dtype) == ((n_profiles, n_cells), np.float32)
    assert np.all((outliers > 0) & np.isfinite(outliers))


@pytest.mark.parametrize("n_cells", [128, 2000])
def test_outliers_fill_a_varied_share_of_the_window(n_cells):
    outliers = outlier_profiles(200, n_cells)
    spans = [
        np.ptp(np.flatnonzero(row > max(row.max() / 5, min(5 * np.median(row), row.max() / 2)))) for row in outliers
    ]
    small, large = np.quantile(spans, [0.1, 0.9]) / n_cells
    assert 0.03 < small < 0.2 < 0.4 < large < 0.8
