"""Windows' answers, in the order of time, joined into events."""

from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from echokind.runtime.answers import decide, pool
from echokind.runtime.spec import Spec

LEAST_WINDOWS = 3  # noise passes the presence test in one window now and then, and in three close together hardly ever
CHANGE_COST = 3.0  # two labels must explain a run better than one does by this many windows of certain evidence
OPEN_WINDOWS = 32  # how far back a change of target can be placed
MOST_POOLED = 1000


@dataclass(frozen=True)
class Event:
    """One target's stay. `end_sample` is the first sample after it."""

    start: float  # seconds from the first sample, with no time counted for gaps between captures
    end: float
    label: Any  # the class, or "unknown"
    confidence: float  # the probability of the likeliest known class
    novelty: float
    start_sample: int
    end_sample: int


class Window(NamedTuple):
    start: int  # of the samples that it speaks for, which no other window does
    end: int
    evidence: np.ndarray  # a row of `Tracker.evidence`


class Tracker:
    """Follows one target at a time, in constant memory. Recent windows are kept, and earlier ones only as a sum."""

    def __init__(self, spec: Spec, rate: float, overlap: int) -> None:
        self.spec, self.rate, self.overlap = spec, rate, overlap
        self._votes = slice(len(spec.classes) + 1)
        self._recent: deque[Window] = deque()
        self._total = np.zeros(2 * len(spec.classes) + 3)
        self._start = self._end = 0

    def evidence(self, probabilities: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        """For each window: one vote shared among the classes and "unknown", then probabilities, novelty and a 1."""
        # Near the threshold the vote is split, so that a target which hovers about it stays one event.
        softness = max(self.spec.threshold - self.spec.typical_novelty, 1e-6)
        unknown = (1 + np.tanh((novelty - self.spec.threshold) / softness)) / 2
        votes = probabilities * (1 - unknown[:, None])
        return np.column_stack([votes, unknown, probabilities, novelty, np.ones(len(novelty))])

    def add(self, window: Window) -> list[Event]:
        """Take the next window with a target in it. Return the earlier target's event, if another has taken over."""
        if not self._recent:
            self._start = window.start
        self._recent.append(window)
        if len(self._recent) > OPEN_WINDOWS:
            self._recent.popleft()
        self._total, self._end = self._total + window.evidence, window.end
        if window.evidence[self._votes].argmax() == self._total[self._votes].argmax():
            return []
        return self._split()

    def extend(self, end: int) -> None:
        self._end = end

    def close(self, least_windows: int = LEAST_WINDOWS) -> list[Event]:
        """End the present event, which is dropped if it is too short to be more than a false alarm."""
        events = [self._event(self._total, self._end)] if self._total[-1] >= max(least_windows, 1) else []
        self._recent.clear()
        self._total = np.zeros_like(self._total)
        return events

    def _split(self) -> list[Event]:
        if len(self._recent) <= CHANGE_COST:
            return []
        after = np.cumsum([window.evidence for window in reversed(self._recent)], 0)[:-1]
        before = self._total - after
        gains = before[:, self._votes].max(1) + after[:, self._votes].max(1) - self._total[self._votes].max()
        if gains[best := int(gains.argmax())] < CHANGE_COST:
            return []
        *_, last = earlier = list(self._recent)[: -best - 1]
        event = self._event(before[best], last.end)
        if event.label == self._event(after[best], self._end).label:
            return []
        for _ in earlier:
            self._recent.popleft()
        self._total, self._start = after[best], self._recent[0].start
        return [event]

    def _event(self, total: np.ndarray, end: int) -> Event:
        mean = total[self._votes.stop : -1] / total[-1]
        # Overlapping windows repeat each other's samples, so only as many count as would fit side by side.
        rows = np.tile(mean, (min(max(int(total[-1]) // self.overlap, 1), MOST_POOLED), 1))
        decision = decide(*pool(rows[:, :-1], rows[:, -1], np.zeros(len(rows), int), self.spec), self.spec)
        # Rounding hides the last bits, which depend on how windows fell into batches.
        confidence, novelty = (round(float(each[0]), 3) for each in (decision.confidence, decision.novelty))
        label = decision.label.tolist()[0]
        return Event(self._start / self.rate, end / self.rate, label, confidence, novelty, self._start, end)
