"""A whole model: a front end, members and a calibration, as one module from raw signal to decision."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from echokind.dsp.descriptors import unit
from echokind.networks.prototypes import Prototypes


class Member(nn.Module):
    """A fixed description of one view of the signal, classified on prototypes."""

    def __init__(self, view: str, body: nn.Module, head: Prototypes) -> None:
        super().__init__()
        self.view, self.body, self.head = view, body, head

    def describe(self, view: Tensor) -> list[Tensor]:
        return self.body(view)

    def forward(self, view: Tensor) -> tuple[Tensor, Tensor]:
        """Scores (batch, outputs), and novelty (batch,) as a log distance."""
        return self.head(torch.cat(self.describe(view), 1))


class LearnedMember(Member):
    """The same on the features of a network, which is trained by gradient."""

    def describe(self, view: Tensor) -> list[Tensor]:
        return [unit(self.body(view)[1])]


class PublishedMember(LearnedMember):
    """A network that answers with its own logits, as its paper has it."""

    def forward(self, view: Tensor) -> tuple[Tensor, Tensor]:
        logits, features = self.body(view)
        return logits, self.head.nearest(self.head.to_bank(unit(features)))


class Calibration(nn.Module):
    """Blends the members' answers. One output past the known classes, where there is one, means "none of these"."""

    score_weights: Tensor
    distance_weights: Tensor
    none_weights: Tensor
    none_floor: Tensor  # the chance of "none of these" that known targets also reach
    none_novelty: Tensor  # what each unit of chance above that adds
    threshold: Tensor

    def __init__(self, n_members: int, n_classes: int) -> None:
        super().__init__()
        self.n_classes = n_classes
        self.register_buffer("score_weights", torch.ones(n_members))
        self.register_buffer("distance_weights", torch.ones(n_members))
        self.register_buffer("none_weights", torch.ones(n_members))
        self.register_buffer("none_floor", torch.tensor(0.0))
        self.register_buffer("none_novelty", torch.tensor(0.0))
        self.register_buffer("threshold", torch.tensor(0.0))

    def chance_of_none(self, scores: Tensor) -> Tensor:
        return (scores * self.none_weights[:, None]).sum(1).softmax(1)[:, -1]

    def forward(self, scores: Tensor, distances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits = (scores[..., : self.n_classes] * self.score_weights[:, None]).sum(1)
        novelty = (distances * self.distance_weights).sum(1)
        if scores.shape[2] > self.n_classes:
            novelty = novelty + self.none_novelty * (self.chance_of_none(scores) - self.none_floor).relu()
        return logits.softmax(1), novelty, novelty > self.threshold


class Model(nn.Module):
    """Windows (batch, channels, length) of raw signal to probabilities, novelty and the unknown decision."""

    def __init__(
        self, front: nn.Module, views: dict[str, nn.Module], members: dict[str, Member], n_classes: int, min_length: int
    ) -> None:
        super().__init__()
        self.front, self.views, self.members = front, nn.ModuleDict(views), nn.ModuleDict(members)
        self.calibration, self.min_length = Calibration(len(members), n_classes), min_length

    def named_members(self) -> list[tuple[str, Member]]:
        return [(name, member) for name, member in self.members.items() if isinstance(member, Member)]

    @property
    def learned(self) -> LearnedMember:
        return next(member for _, member in self.named_members() if isinstance(member, LearnedMember))

    def view(self, name: str, signal: Tensor) -> Tensor:
        return self.views[name](self.front(signal))

    def _seen(self, signal: Tensor, chosen: Sequence[int]) -> list[tuple[Member, Tensor]]:
        conditioned, members = self.front(signal), [self.named_members()[index][1] for index in chosen]
        views = {name: self.views[name](conditioned) for name in sorted({member.view for member in members})}
        return [(member, views[member.view]) for member in members]

    def opinions(self, signal: Tensor, chosen: Sequence[int] | None = None) -> tuple[Tensor, Tensor]:
        """Each member's scores (batch, members, outputs) and log distance (batch, members), or 0 if not `chosen`."""
        everyone = range(len(self.members))
        chosen = chosen or everyone
        answers = dict(zip(chosen, (member(view) for member, view in self._seen(signal, chosen)), strict=True))
        nothing = [torch.zeros_like(part) for part in answers[chosen[0]]]
        scores, distances = zip(*(answers.get(index, nothing) for index in everyone), strict=True)
        return torch.stack(scores, 1), torch.stack(distances, 1)

    def with_a_say(self) -> list[int]:
        """The members that need to run."""
        return self.calibration.score_weights.nonzero()[:, 0].tolist()

    def features(self, signal: Tensor) -> Tensor:
        """All that the members see, (batch, values), each scaled by its say in the answer. For pictures."""
        chosen = self.with_a_say()
        parts = [
            member.head.variants(torch.cat(member.describe(view), 1))[:, member.head.reach] * weight
            for (member, view), weight in zip(
                self._seen(signal, chosen), self.calibration.score_weights[chosen], strict=True
            )
        ]
        return torch.cat(parts, 1)

    def forward(self, signal: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.calibration(*self.opinions(signal, self.with_a_say()))

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        """Like `load_state_dict`, but the banks take the sizes that they were saved with."""
        heads = {f"members.{name}.head": member.head for name, member in self.named_members()}
        for path, head in heads.items():
            for name in head.state_dict():
                setattr(head, name, torch.empty_like(weights[f"{path}.{name}"]))
            head.set_bank(weights[f"{path}.bank"].clone())
        self.load_state_dict(weights)
