"""Models that a release saved, from simulated data, with the answers that they gave. Every later release must agree."""

from pathlib import Path

import numpy as np
import pytest

import echokind as ek
from echokind.estimators import restore

FOLDER = Path(__file__).parent / "stored_models"


@pytest.mark.parametrize("opened_by", [ek.load, restore])
@pytest.mark.parametrize("name", ["1-profile", "1-long-profile", "1-iq", "1-spectrogram", "1-cnn-bert", "1-vit-s-m"])
def test_a_stored_model_opens_and_answers_as_it_did(name, opened_by):
    expected = np.load(FOLDER / f"{name}.npz")
    decisions = opened_by(FOLDER / f"{name}.ek").identify(expected["signals"])
    assert decisions.label.tolist() == expected["label"].tolist()
    np.testing.assert_allclose(decisions.probabilities, expected["probabilities"], atol=1e-4)
    np.testing.assert_allclose(decisions.novelty, expected["novelty"], atol=1e-3)
