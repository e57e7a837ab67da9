"""The default jobs can be learned by plain classifiers, but not perfectly. Run with -s to see the recalls."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.svm import SVC

from echokind.simulate import aircraft_flights, gather, rotorcraft_flights


def held_out_recall(classifier, describe, training, held_out):
    (known, labels, _), (new, truth, _) = (gather(flights, (1024, 2048, 3072)) for flights in (training, held_out))
    classifier.fit([describe(signal) for signal in known], labels)
    recall = balanced_accuracy_score(truth, classifier.predict([describe(signal) for signal in new]))
    print(f"{describe.__name__}: {recall:.1%}")
    return recall


def spectrum_and_flashes(dwell):
    power = np.abs(np.fft.fft(sliding_window_view(dwell, 32)[::8] * np.blackman(32))) ** 2
    power /= np.quantile(power, 0.25)
    flashes = np.sqrt(power[:, 6:27].mean(axis=1))
    cadence = np.fft.irfft(np.abs(np.fft.rfft(flashes - flashes.mean(), 1024)) ** 2)
    return np.r_[power.mean(axis=0), np.quantile(flashes, [0.1, 0.5, 0.9, 0.97, 1]), cadence[1:100] / cadence[0]]


def centred_root(profile):
    centre = np.angle(np.fft.ifft(profile**2)[1]) * len(profile) / (2 * np.pi)
    return np.sqrt(np.roll(profile, -round(centre)) / np.linalg.norm(profile))


def noise_floor(profile):
    return [np.quantile(profile, 0.2) / np.linalg.norm(profile)]


def test_rotorcraft():
    flights = rotorcraft_flights(n_flights=6), rotorcraft_flights(duration_s=1.3, seed=1)
    assert 0.85 < held_out_recall(ExtraTreesClassifier(random_state=0), spectrum_and_flashes, *flights) < 0.99


def test_aircraft():
    flights = aircraft_flights(n_flights=6), aircraft_flights(n_profiles=40, seed=1)
    assert 0.9 < held_out_recall(SVC(C=10), centred_root, *flights) < 0.995
    assert held_out_recall(ExtraTreesClassifier(20, min_samples_leaf=30, random_state=0), noise_floor, *flights) < 0.45
