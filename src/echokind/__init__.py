"""Turn radar recordings into a classifier that can be trusted and shipped."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from echokind.errors import InputError

if TYPE_CHECKING:
    from echokind.estimators import DopplerClassifier, ProfileClassifier, SpectrogramClassifier
    from echokind.io import read
    from echokind.report.result import evaluate
    from echokind.runtime.loaded import load
    from echokind.runtime.scanning import Scanner

__all__ = [
    "DopplerClassifier",
    "InputError",
    "ProfileClassifier",
    "Scanner",
    "SpectrogramClassifier",
    "evaluate",
    "load",
    "read",
]

# Imported on first use, so that running a saved model never pays for torch.
_HOMES = {
    "DopplerClassifier": "estimators",
    "ProfileClassifier": "estimators",
    "Scanner": "runtime.scanning",
    "SpectrogramClassifier": "estimators",
    "evaluate": "report.result",
    "load": "runtime.loaded",
    "read": "io",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'echokind' has no attribute {name!r}")
    return getattr(import_module(f"echokind.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
