"""A scan's events over a picture of the whole stream."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from echokind.report.saving import printable
from echokind.runtime.answers import UNKNOWN
from echokind.runtime.events import Event
from echokind.runtime.spec import Spec

N_BINS = 256
MOST_COLUMNS = 2048
SPAN_DB = 45


class Overview:
    """The mean power of a stream in a bounded number of columns. Whenever they run out, neighbours are joined."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.n_samples = spec, 0
        self.frame_samples = min(N_BINS, spec.max_length) if spec.kind == "iq" else 1
        self._left = np.empty(0, np.float32)
        self._n_frames, self._column_frames = 0, 1
        self._sums = np.empty((0, 0))

    def add(self, chunk: np.ndarray) -> None:
        self.n_samples += len(chunk) if self.spec.kind == "profile" else chunk.shape[-1]
        if not len(frames := self._power(chunk)):
            return
        if not self._n_frames:
            self._sums = np.zeros((MOST_COLUMNS, frames.shape[1]))
        while self._n_frames + len(frames) > MOST_COLUMNS * self._column_frames:
            joined = self._sums[::2] + self._sums[1::2]
            self._sums, self._column_frames = np.concatenate([joined, np.zeros_like(joined)]), 2 * self._column_frames
        columns, firsts = np.unique((self._n_frames + np.arange(len(frames))) // self._column_frames, return_index=True)
        self._sums[columns] += np.add.reduceat(frames, firsts)
        self._n_frames += len(frames)

    def _power(self, chunk: np.ndarray) -> np.ndarray:
        """(frames, bins)."""
        if self.spec.kind != "iq":
            return (
                np.abs(chunk).astype(float) ** 2 if self.spec.kind == "profile" else 10 ** (chunk.T.astype(float) / 10)
            )
        samples, size = np.concatenate([self._left, chunk]), self.frame_samples
        whole = len(samples) // size * size
        frames, self._left = samples[:whole].reshape(-1, size), samples[whole:]
        tapered = (frames - frames.mean(1, keepdims=True)) * np.hanning(size).astype(np.float32)
        spectra = np.fft.rfft(tapered) if self.spec.real else np.fft.fftshift(np.fft.fft(tapered), 1)
        return np.abs(spectra).astype(float) ** 2

    def levels_db(self) -> np.ndarray:
        """(bins, columns)."""
        counts = np.diff(np.arange(0, self._n_frames, self._column_frames), append=self._n_frames)
        return 10 * np.log10(self._sums[: len(counts)].T / counts + 1e-300)


def timeline(overview: Overview, events: Sequence[Event], rate: float, title: str, time_unit: str = "s") -> Figure:
    """A lane for each label that was seen, above the spectrogram. A paler bar is a less confident one."""
    seen = {event.label for event in events}
    labels = [label for label in (*overview.spec.classes, UNKNOWN) if label in seen]
    lanes_inches = 0.3 * max(len(labels), 1) + 0.1
    figure = Figure(figsize=(12, 4.4 + lanes_inches), layout="constrained")
    lanes, picture = figure.subplots(2, sharex=True, height_ratios=(lanes_inches, 3.5))
    for lane, label in enumerate(labels):
        own = [event for event in events if event.label == label]
        colour = "dimgrey" if label == UNKNOWN else colormaps["tab10"](overview.spec.classes.index(label) % 10)
        faces = [(colour, 1 if label == UNKNOWN else event.confidence) for event in own]
        spans = [(event.start, event.end - event.start) for event in own]
        lanes.broken_barh(spans, (lane - 0.35, 0.7), facecolors=faces, edgecolors=colour, linewidth=0.8)
    lanes.set_yticks(range(len(labels)), map(printable, labels), parse_math=False)
    lanes.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    lanes.set_title(f"{title}: {len(events)} event{'s' * (len(events) != 1)}", fontsize=10, parse_math=False)
    _draw_overview(picture, overview, rate)
    if len(events) <= 50:
        edges = [at for event in events for at in (event.start, event.end)]
        picture.vlines(edges, *picture.get_ylim(), colors="white", linewidth=0.6, linestyles="dashed")
    picture.set_xlabel(f"time ({time_unit})")
    return figure


def _draw_overview(axes: Axes, overview: Overview, rate: float) -> None:
    spec, levels = overview.spec, overview.levels_db()
    if not levels.size:  # the stream is shorter than one frame
        axes.set_xlim(0, max(overview.n_samples, 1) / rate)
        return
    levels = levels - np.median(levels)
    if spec.kind == "iq":
        name, rows = "Doppler (Hz)", (0 if spec.real else -rate / 2, rate / 2)
    else:
        lowest = -0.5 if spec.kind == "profile" else -(len(levels) // 2) - 0.5
        name, rows = "range cell" if spec.kind == "profile" else "Doppler bin", (lowest, lowest + len(levels))
    image = axes.imshow(
        levels,
        extent=(0, overview.n_samples / rate, *rows),
        origin="lower",
        aspect="auto",
        vmin=-3,
        vmax=np.clip(np.quantile(levels, 0.995), 10, SPAN_DB),
    )
    axes.set_ylabel(name)
    axes.figure.colorbar(image, ax=axes, label="dB over the median", pad=0.01)
