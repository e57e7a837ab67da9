import io
import json
import sys

import numpy as np
import pytest
import sigmf
from PIL import Image
from scipy.signal import resample_poly

from echokind import simulate
from echokind.report.timeline import MOST_COLUMNS, Overview, timeline

TYPES = ["bird", "hexacopter"]


@pytest.fixture(scope="module")
def passing():
    """Noise, two simulated targets with no pause between them, and noise: 0.39 s each."""
    flights = simulate.rotorcraft_flights(
        ["bird", "helicopter-4-blade", "hexacopter"], 5, duration_s=0.39, snr_db=(15, 25)
    )
    one, other = (next(flight.samples for flight in flights if flight.label == label) for label in TYPES)
    noise = np.random.default_rng(0).normal(size=(2, len(one), 2)) @ [1, 1j]
    return np.concatenate([noise[0], 10 * one / one.std(), 10 * other / other.std(), noise[1]]).astype(np.complex64)


def write_sigmf(path, samples, rate=10_000, starts=(0,)):
    samples.astype("<c8").tofile(path.with_suffix(".sigmf-data"))
    about = {"core:datatype": "cf32_le", "core:sample_rate": rate, "core:version": "1.2.0"}
    captures, marks = (
        [{"core:sample_start": start} for start in starts],
        [{"core:sample_start": 5, "core:label": "own"}],
    )
    path.write_text(json.dumps({"global": about, "captures": captures, "annotations": marks}))
    return path


def pipe(monkeypatch, data):
    class Trickle(io.BytesIO):
        def read1(self, size):
            return super().read1(4099)  # which cuts samples in two

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Trickle(data)))


def test_a_file_and_a_pipe_give_the_same_events(cli, saved, passing, tmp_path, monkeypatch):
    outputs = ["-o", tmp_path / "t.png", "-o", tmp_path / "e.csv", "-o", tmp_path / "e.jsonl"]
    table = cli("scan", saved("iq"), write_sigmf(tmp_path / "r.sigmf-meta", passing), *outputs).out
    events = [json.loads(line) for line in (tmp_path / "e.jsonl").read_text().splitlines()]
    assert [event["label"] for event in events] == [row.split()[2] for row in table.splitlines()[1:]] == TYPES
    np.testing.assert_allclose([(e["start"], e["end"]) for e in events], [(0.39, 0.78), (0.78, 1.17)], atol=0.08)
    assert Image.open(tmp_path / "t.png").width > 1000

    pipe(monkeypatch, passing.tobytes() + b"odd")
    piped = cli("scan", saved("iq"), "-", "--sample-type", "cf32", "--format", "csv")
    assert piped.out == (tmp_path / "e.csv").read_text()
    assert "3 bytes came after" in piped.err


def test_annotations_count_the_recordings_own_samples(cli, saved, passing, tmp_path):
    recording = write_sigmf(tmp_path / "r.sigmf-meta", resample_poly(passing, 2, 1), 20_000, starts=(0, 15_600))
    assert cli("scan", saved("iq"), recording, "-o", tmp_path / "events.sigmf-meta").status == 0
    annotated = sigmf.sigmffile.fromfile(tmp_path / "events.sigmf-meta")
    annotated.validate()
    own, first, second = annotated.get_annotations()
    assert [mark["core:label"] for mark in (own, first, second)] == ["own", *TYPES]
    assert first["core:sample_start"] + first["core:sample_count"] == second["core:sample_start"] == 15_600
    assert len(annotated.read_samples()) == 2 * len(passing)


def test_a_recordings_metadata_is_never_overwritten(cli, saved, passing, tmp_path):
    before = (recording := write_sigmf(tmp_path / "r.sigmf-meta", passing)).read_bytes()
    result = cli("scan", saved("iq"), recording.with_suffix(".sigmf-data"), "-o", recording)
    assert (result.status, recording.read_bytes()) == (2, before)


def test_only_a_table_of_events_is_replaced(cli, saved, passing, tmp_path):
    recording, table = write_sigmf(tmp_path / "r.sigmf-meta", passing), tmp_path / "table.csv"
    assert [cli("scan", saved("iq"), recording, "-o", table).status for _ in range(2)] == [0, 0]
    table.write_text("I,Q\n1,2\n")
    assert (cli("scan", saved("iq"), recording, "-o", table).status, table.read_text()) == (2, "I,Q\n1,2\n")


def test_a_fault_in_a_live_stream_loses_no_earlier_event(cli, saved, passing, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(passing.tobytes() + b"\xff" * 8)))
    result = cli("scan", saved("iq"), "--sample-type", "cf32", "-o", tmp_path / "events.jsonl")
    assert result.status == 2 and f"sample {len(passing)} holds NaN" in result.err
    assert [json.loads(line)["label"] for line in (tmp_path / "events.jsonl").read_text().splitlines()] == TYPES


def test_a_recording_shorter_than_a_frame_has_a_timeline(trained, passing):
    overview = Overview(trained("iq").spec_)
    overview.add(passing[:100])
    assert timeline(overview, [], 10_000, "short").axes[1].get_xlim() == (0, 0.01)


@pytest.mark.parametrize(
    ("n_bytes", "options", "cause"),
    [
        (8000, [], "Pass --sample-type"),
        (8000, ["--sample-type", "cf32", "--prf", "5000"], "5000 Hz and the model's is 10000 Hz"),
        (8000, ["--sample-type", "rf32"], "is real"),
        (80_000, ["--sample-type", "cf32", "--background", "2"], "ends within its 2 s of --background"),
        (80, ["--sample-type", "cf32"], "has 10 samples"),
    ],
)
def test_a_bad_stream_is_refused(cli, saved, passing, tmp_path, monkeypatch, n_bytes, options, cause):
    pipe(monkeypatch, passing.tobytes()[:n_bytes])
    result = cli("scan", saved("iq"), *options, "-o", tmp_path / "events.jsonl")
    assert (result.status, list(tmp_path.iterdir())) == (2, [])
    assert cause in result.err


def test_the_overview_is_bounded_and_keeps_a_tone_in_its_place(trained):
    overview, tone = Overview(trained("iq").spec_), np.exp(0.5j * np.pi * np.arange(300_001))
    for chunk in (tone, tone.conj(), tone.conj(), tone.conj()):
        overview.add(chunk)
    n_bins, n_columns = (levels := overview.levels_db()).shape
    assert MOST_COLUMNS // 2 <= n_columns <= MOST_COLUMNS
    assert np.mean(levels.argmax(0) == 3 * n_bins // 4) == pytest.approx(0.25, abs=0.002)
    assert levels[:, -1].argmax() == n_bins // 4
