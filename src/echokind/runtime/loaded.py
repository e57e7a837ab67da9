"""A saved model, run by ONNX Runtime."""

import os
from pathlib import Path

import numpy as np

from echokind.runtime.answers import Answering
from echokind.runtime.archive import GRAPH, read_model
from echokind.runtime.spec import Spec

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime


class LoadedModel(Answering):
    """Answers as the estimator that was saved did."""

    def __init__(self, spec: Spec, graph: bytes) -> None:
        self.spec_, self.classes_ = spec, np.array(spec.classes)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def run(self, stack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities, novelty = self._session.run(["probabilities", "novelty"], {"signal": stack})
        return probabilities, novelty


def load(path: str | Path) -> LoadedModel:
    """Open a model file, without torch or scikit-learn."""
    return LoadedModel(*read_model(path, GRAPH))
