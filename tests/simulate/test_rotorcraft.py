from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from echokind.errors import InputError
from echokind.simulate import PAPER_ROTORCRAFT, ROTORCRAFT, Bird, Radar, Rotor, Rotorcraft, Track, rotorcraft_flights

FAST = Radar(prf=40_000)  # no tip aliases
SECOND = np.arange(40_000) / FAST.prf


def echo(part, track, radar=FAST, time_s=SECOND):
    return part.echo(time_s, track, radar, np.random.default_rng(0))


def power(samples):
    return np.mean(np.abs(samples) ** 2)


def doppler_hz(samples, prf):
    return np.angle(np.vdot(samples[:-1], samples[1:])) * prf / (2 * np.pi)


@pytest.mark.parametrize(("carrier_hz", "elevation_deg"), [(5.52e9, 0), (5.52e9, 60), (9.4e9, 20)])
def test_spectrum_ends_at_the_tip_doppler(carrier_hz, elevation_deg):
    radar = replace(FAST, carrier_hz=carrier_hz)
    samples = echo(Rotor(3, 9.0, 437), Track(elevation_deg=elevation_deg), radar)
    hz, density = signal.periodogram(samples, radar.prf, "hann", return_onesided=False)
    occupied = hz[density > density.max() / 30]
    tip_hz = 4 * np.pi * (437 / 60) * 4.5 * np.cos(np.radians(elevation_deg)) * carrier_hz / 299_792_458
    assert (occupied.min(), occupied.max()) == pytest.approx((-tip_hz, tip_hz), rel=0.02)


@pytest.mark.parametrize(("n_blades", "flashes_a_turn"), [(2, 2), (3, 6), (4, 4), (5, 10)])
def test_flash_rate(n_blades, flashes_a_turn):
    peaks, _ = signal.find_peaks(np.abs(echo(Rotor(n_blades, 9.0, 300), Track())), height=0.4, distance=100)
    assert FAST.prf / np.diff(peaks).mean() == pytest.approx(5 * flashes_a_turn, rel=0.002)


def test_odd_blades_flash_with_alternating_sign_and_the_approaching_one_is_stronger():
    samples = echo(Rotor(3, 9.0, 300), Track())
    peaks, _ = signal.find_peaks(np.abs(samples), height=0.4, distance=100)
    approaching = np.array([doppler_hz(samples[peak - 1 : peak + 2], FAST.prf) > 0 for peak in peaks])
    assert np.all(approaching[1:] != approaching[:-1])
    assert np.abs(samples[peaks[approaching]]).min() > np.abs(samples[peaks[~approaching]]).max()


def test_a_blade_is_the_mean_of_points_along_it():
    samples = echo(Rotor(1, 1.0, 60), Track(), time_s=SECOND[::40])
    rng = np.random.default_rng(0)
    angle = 2 * np.pi * (SECOND[::40] + rng.random(3)[2])
    radii_m = 0.5 * (0.15 + 0.85 * (np.arange(500) + 0.5) / 500)
    points = np.exp(4j * np.pi / FAST.wavelength_m * np.outer(np.sin(angle), radii_m)).mean(axis=1)
    np.testing.assert_allclose(samples, points * (0.8 + 0.2 * np.cos(angle)), atol=1e-3)


def test_a_tail_rotor_has_no_doppler_along_its_axis():
    tail = Rotor(2, 1.5, 2500, axis=(0, 1, 0))
    assert np.std(echo(tail, Track(aspect_deg=90))) < 1e-3
    assert np.abs(echo(tail, Track(aspect_deg=0))).std() > 0.05


def test_body_doppler_is_twice_the_closing_speed_over_the_wavelength():
    radar = Radar(9.4e9, 8000)
    flights = rotorcraft_flights([Rotorcraft("body", (), speed_m_s=(20, 30))], 8, duration_s=1, radar=radar)
    measured, expected = [], []
    for flight in flights:
        track = flight.track
        aspect = np.radians(track.aspect_deg + 0.9 * track.turn_deg_s)
        expected.append(2 * track.speed_m_s * np.cos(aspect) * np.cos(np.radians(track.elevation_deg)) / 0.031893)
        measured.append(doppler_hz(flight.clean[7100:7300], radar.prf))
    assert min(expected) < -500 < 500 < max(expected)
    assert measured == pytest.approx(expected, abs=3)


@pytest.mark.parametrize(("span_m", "wingbeat_hz"), [(0.21, 11.2), (0.78, 5.8), (2.2, 3.5)])
def test_a_bird_repeats_at_its_wingbeat(span_m, wingbeat_hz):
    samples = echo(Bird("bird", (span_m, span_m)), Track(aspect_deg=30, elevation_deg=15), time_s=SECOND[::20])
    lags = np.arange(20, round(1.5 * 2000 / wingbeat_hz))
    period = lags[np.argmin([power(samples[lag:] - samples[:-lag]) for lag in lags])]
    assert 2000 / period == pytest.approx(wingbeat_hz, rel=0.01)


def test_bird_species_vary():
    beats_hz = [flight.target.wingbeat_hz for flight in rotorcraft_flights(["bird"], duration_s=0.01)]
    assert 3.5 <= min(beats_hz) < 4.5 < 8.5 < max(beats_hz) <= 11.2


def test_snr_and_clutter_are_as_asked():
    options = {"n_flights": 1, "duration_s": 1, "snr_db": (7, 7)}
    pairs = zip(
        rotorcraft_flights(**options, clutter_db=None), rotorcraft_flights(**options, clutter_db=(20, 20)), strict=True
    )
    for bare, cluttered in pairs:
        assert (bare.samples.dtype, bare.samples.shape, bare.snr_db) == (np.complex64, (10_000,), 7)
        noise, clutter = power(bare.samples - bare.clean), cluttered.samples - bare.samples
        assert 10 * np.log10(power(bare.clean) / noise) == pytest.approx(7, abs=0.15)
        assert 10 * np.log10(power(clutter) / noise) == pytest.approx(20, abs=2)
        assert power(np.fft.fft(clutter)[50:-50]) < 1e-6 * power(np.fft.fft(clutter))


def test_levels_say_nothing_of_the_class():
    flights = rotorcraft_flights(n_flights=24, duration_s=0.05, clutter_db=None)
    levels_db = [(flight.snr_db, 10 * np.log10(power(flight.samples - flight.clean))) for flight in flights]
    by_type = np.reshape(levels_db, (len(ROTORCRAFT), 24, 2))
    assert np.all(np.ptp(by_type.mean(axis=1), axis=0) < 1.5)
    assert np.all(np.ptp(by_type, axis=1) > 12)


def test_a_flight_depends_only_on_its_seed_type_and_number():
    many = {flight.name: flight for flight in rotorcraft_flights(PAPER_ROTORCRAFT, 3, duration_s=0.02)}
    (alone,), (other,) = (rotorcraft_flights(["helicopter-4-blade"], 1, duration_s=0.02, seed=s) for s in (0, 1))
    assert len(many) == 9
    np.testing.assert_array_equal(alone.samples, many[alone.name].samples)
    assert other.name not in many
    assert not np.allclose(other.samples, alone.samples)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"types": ["kite"]}, 'no type "kite".*hexacopter'),
        ({"types": []}, "at least one"),
        ({"types": ["bird", "bird"]}, "only once"),
        ({"n_flights": 0}, "number of flights is 0"),
        ({"n_flights": 5000}, "limit is"),
        ({"duration_s": float("nan")}, "duration"),
        ({"snr_db": (10, 0)}, "SNR"),
        ({"clutter_db": 10}, "clutter"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        rotorcraft_flights(**options)
