"""A saved or exported model, run without torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from echokind.errors import InputError
from echokind.runtime import portable
from echokind.runtime.answers import Answering
from echokind.runtime.archive import GRAPH, read_model
from echokind.runtime.engines import OpenVinoSession, SideBySide, choose_engine, open_session
from echokind.runtime.spec import Spec


class LoadedModel(Answering):
    """Answers as the estimator that was saved did. `engine` names what runs it, and `precision` is fp32 or int8."""

    def __init__(self, spec: Spec, session: Any, engine: str = "onnxruntime", precision: str = "fp32") -> None:
        self.spec_, self.classes_ = spec, np.array(spec.classes)
        self._session, self.engine, self.precision = session, engine, precision

    def run(self, stack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities, novelty = self._session.run(["probabilities", "novelty"], {"signal": stack})
        return probabilities, novelty


def load(path: str | Path, *, engine: str = "auto", threads: int | None = None) -> LoadedModel:
    """Open a model file (.ek), or the .onnx file that `echokind export` made of one, without torch or scikit-learn.

    `engine` is "onnxruntime" or "openvino". "auto" takes OpenVINO, if it is installed, for large int8 models only.
    `threads` limits the cores that the model uses, which by default is all.
    """
    if threads is not None and threads < 1:
        raise InputError(f"threads is {threads}. Give 1 or more.")
    spec, graph = (None, portable.read_sealed(path)) if is_exported(path) else read_model(path, GRAPH)
    with running_graph_of(path):
        portable.require_self_contained(path, graph)
        compact = spec.settings["model"] == "compact" if spec else portable.is_compact(graph)
        session, precision = open_session(graph, 1 if compact else threads), "fp32"
        if spec is None:
            spec, precision = portable.described(path, session.get_modelmeta().custom_metadata_map)
        engine = choose_engine(engine, precision == "int8", len(graph))
        if engine == "openvino":
            return LoadedModel(spec, OpenVinoSession(graph, threads), engine, precision)
        return LoadedModel(spec, SideBySide(session, threads) if compact else session, engine, precision)


def is_exported(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".onnx"


@contextmanager
def running_graph_of(path: str | Path) -> Iterator[None]:
    """Blame the file for a graph that cannot be opened. The engines' exceptions have no common base."""
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{path}: its graph cannot be run ({str(error).strip()[:300]}). Upgrade onnxruntime, or train again."
        ) from error
