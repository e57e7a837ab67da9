"""Run an exported model with only ONNX Runtime and NumPy, and check this machine against its test vectors.

Usage: python run_onnx.py model.onnx [signal.npy]
"""

import json
import os
import sys
from pathlib import Path

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

path = Path(sys.argv[1])
session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
about = {
    name: json.loads(text) for name, text in session.get_modelmeta().custom_metadata_map.items() if name != "sha256"
}


def as_window(signal):
    """One signal as float32 (1, channels, length): I and Q, a profile's magnitudes, or Doppler bins in dB."""
    if about["kind"] == "iq":
        signal = signal[: about["max_length"]]  # the graph answers for one window
        channels = [signal.real, signal.imag]
    else:
        channels = [np.abs(signal)] if about["kind"] == "profile" else signal[:, : about["max_length"]]
    return np.array([channels], np.float32)


vectors = np.load(path.with_suffix(".vectors.npz"))
tolerance = 0.05 if about["precision"] == "int8" else 1e-3  # processors round differently, and int8 magnifies that
for number in range(len(vectors) // 4):
    probabilities, novelty, unknown = session.run(None, {"signal": vectors[f"signal_{number}"]})
    np.testing.assert_allclose(probabilities, vectors[f"probabilities_{number}"], atol=tolerance)
    np.testing.assert_allclose(novelty, vectors[f"novelty_{number}"], atol=tolerance)
print("The test vectors match.")

for name in sys.argv[2:]:
    (probabilities,), (novelty,), (unknown,) = session.run(None, {"signal": as_window(np.load(name))})
    label = "unknown" if unknown else about["classes"][probabilities.argmax()]
    print(f"{name}: {label}, confidence {probabilities.max():.3f}, novelty {novelty:.3g}")
