"""Every model by name, built from plain data that the model file can hold."""

import math
from dataclasses import dataclass, field

from torch import nn

from echokind.dsp.clutter import HighPass
from echokind.dsp.descriptors import Envelope, Lines, Outline, Peaks, Rhythm, Spread
from echokind.dsp.views import AlignedProfile, GivenSpectra, LongSpectrum, ShortSpectra
from echokind.dsp.wavelets import Denoiser
from echokind.networks.baselines import Cnn, Lstm, StackedAutoencoder
from echokind.networks.cnn_bert import CnnBert
from echokind.networks.compact import DopplerNetwork, ProfileNetwork
from echokind.networks.model import LearnedMember, Member, Model, PublishedMember
from echokind.networks.prototypes import Neighbours, Prototypes, Ridge
from echokind.networks.vit import VitSM

PROFILE_NETWORKS = {"cnn-bert": CnnBert, "autoencoder": StackedAutoencoder, "cnn": Cnn, "lstm": Lstm}
MODELS = {
    "profile": ("compact", *PROFILE_NETWORKS),
    "iq": ("compact", "vit-s-m"),
    "spectrogram": ("compact", "vit-s-m"),
}


@dataclass(frozen=True)
class Architecture:
    kind: str
    model: str
    n_classes: int
    n_outputs: int  # one more than the classes where outliers are a class
    n_channels: int
    shortest: int  # lengths of the training signals
    typical: int
    longest: int
    denoise: bool = False
    sizes: dict[str, int] = field(default_factory=dict)  # width, depth and heads, where not as published


def build(design: Architecture) -> Model:
    front = nn.Sequential(*([HighPass()] if design.kind == "iq" else []), *([Denoiser()] if design.denoise else []))
    if design.model != "compact":
        network = _published(design)
        member = PublishedMember("signal", network, Prototypes())
        return Model(front, {"signal": nn.Identity()}, {"network": member}, design.n_classes, network.min_length)
    views, members, min_length = _profile_parts(design) if design.kind == "profile" else _doppler_parts(design)
    return Model(front, views, members, design.n_classes, min_length)


def _published(design: Architecture) -> CnnBert | VitSM | StackedAutoencoder | Cnn | Lstm:
    if design.kind == "profile":
        return PROFILE_NETWORKS[design.model](design.longest, design.n_outputs, **design.sizes)
    bins = design.n_channels if design.kind == "spectrogram" else None
    return VitSM(design.n_outputs, spectrogram_bins=bins, max_length=design.longest, **design.sizes)


Parts = tuple[dict[str, nn.Module], dict[str, Member], int]


def _profile_parts(design: Architecture) -> Parts:
    view = AlignedProfile(design.longest)
    members = {
        "outline": Member("profile", Outline(view.size), Neighbours(reach=3)),
        "envelope": Member("profile", Envelope(view.size), Ridge()),
        "network": LearnedMember("profile", ProfileNetwork(design.n_outputs, view.size), Ridge()),
    }
    return {"profile": view}, members, design.longest


def _doppler_parts(design: Architecture) -> Parts:
    views: dict[str, nn.Module] = {}
    members: dict[str, Member] = {}
    if design.kind == "iq":
        # The short window makes a typical dwell's picture about square.
        half_shortest, half_typical = (2 ** int(math.log2(length / 2)) for length in (design.shortest, design.typical))
        n_bins = min(max(2 ** round(math.log2(2 * design.typical) / 2), 32), 128, 2 * half_shortest)
        n_long = min(half_typical, 512)
        n_frames = 2 * design.typical // n_bins
        views = {"spectra": ShortSpectra(n_bins), "spectrum": LongSpectrum(n_long)}
        members["lines"], min_length = (
            Member("spectrum", Lines(n_long), Ridge()),
            max(n_bins, min(n_long, half_shortest)),
        )
    else:
        views["spectra"] = given = GivenSpectra(design.n_channels)
        members["peaks"] = Member("spectra", Peaks(), Ridge())
        n_bins, n_frames, min_length = given.size, design.typical, max(min(design.shortest // 2, 16), 1)
    members["spread"] = Member("spectra", Spread(n_bins), Ridge())
    members["rhythm"] = Member("spectra", Rhythm(n_bins, min(max(n_frames // 2, 1), 32)), Ridge())
    members["network"] = LearnedMember("spectra", DopplerNetwork(design.n_outputs, n_bins, n_frames), Ridge())
    return views, members, min_length
