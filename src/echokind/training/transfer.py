"""Starting a model from an earlier one, whose classes may be fewer."""

import torch
from torch import Tensor

from echokind.networks.model import Model


def carry_over(earlier: Model, model: Model, places: Tensor) -> None:
    """Copy the earlier model's weights. `places` says where each of its classes lies among the new model's."""
    weights = {name: value.cpu() for name, value in earlier.state_dict().items()}
    for name, fresh in model.state_dict().items():
        if name.endswith(("head.labels", "head.other_labels")):
            weights[name] = torch.cat([places, torch.tensor([model.calibration.n_classes])])[weights[name]]
        elif name.endswith(("body.head.weight", "body.head.bias")):
            rows = fresh.clone().index_copy_(0, places, weights[name][: len(places)])
            if len(weights[name]) > len(places) and len(rows) > model.calibration.n_classes:
                rows[-1] = weights[name][-1]  # "none of these"
            weights[name] = rows
    with torch.no_grad():
        model.load_weights(weights)
