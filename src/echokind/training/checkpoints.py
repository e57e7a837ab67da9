"""The state of an unfinished training, from which it goes on to the result of an unbroken one."""

import json
import time
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from echokind.errors import InputError
from echokind.files import written_whole
from echokind.training.hardware import rank_and_world

EVERY_S = 30.0
Curves = dict[str, list[float]]


class Checkpoints:
    """A folder with one file for each stage of training. Without a folder, nothing is kept."""

    def __init__(self, folder: str | Path | None, job: str) -> None:
        self.folder, self.job, self.saved_at = None if folder is None else Path(folder), job, time.monotonic()

    def _path(self, stage: int) -> Path | None:
        return self.folder and self.folder / f"stage-{stage}.safetensors"

    def is_due(self) -> bool:
        return time.monotonic() - self.saved_at > EVERY_S

    def save(self, stage: int, step: int, network: nn.Module, optimiser: torch.optim.Optimizer, curves: Curves) -> None:
        path, self.saved_at = self._path(stage), time.monotonic()
        if path is None or rank_and_world()[0]:
            return
        tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in state.items()}
        facts = {"job": self.job, "step": str(step), "curves": json.dumps(curves)}
        with written_whole(path) as scratch:
            scratch.write_bytes(save({name: value.contiguous() for name, value in tensors.items()}, facts))

    def restore(self, stage: int, network: nn.Module, optimiser: torch.optim.Optimizer) -> tuple[int, Curves]:
        """Load the stage's state, if it has one. Return the step to go on from, and the curves so far."""
        path = self._path(stage)
        if path is None or not path.exists():
            return 0, {}
        parts: dict[str, dict[str, torch.Tensor]] = {}
        try:
            with safe_open(path, "pt") as saved:
                facts = saved.metadata()
                for key in saved.keys():  # noqa: SIM118 - not a dict
                    owner, name = key.split("/")
                    parts.setdefault(owner, {})[name] = saved.get_tensor(key).clone()
        except SafetensorError as error:
            raise InputError(f"{path}: is damaged ({error}). Delete it to repeat that stage.") from error
        if facts["job"] != self.job:
            raise InputError(f"{self.folder}: comes from other data or settings. Repeat those, or delete the folder.")
        network.load_state_dict(parts.pop("network"))
        state = {int(index): values for index, values in parts.items()}
        optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
        return int(facts["step"]), json.loads(facts["curves"])
