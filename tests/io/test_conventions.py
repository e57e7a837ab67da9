"""What other programs put in their files beside the samples."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import soundfile

import echokind as ek
from echokind.io.finding import FindOptions, find

ROWS = np.random.default_rng(0).rayleigh(size=(4, 8))


@pytest.mark.parametrize(
    ("label", "last", "n_kept"),
    [("Total", ROWS.sum(0).round(), 4), ("Summe", ROWS.sum(0), 4), ("Moyenne", ROWS.mean(0), 4), ("c", ROWS[0] + 1, 5)],
)
def test_a_tables_total_is_no_class(tmp_path, label, last, n_kept):
    lines = [",".join([name, *map(str, row)]) for name, row in zip([*"aabb", label], [*ROWS, last], strict=True)]
    (tmp_path / "x.csv").write_text("\n".join(["label," + ",".join(f"c{n}" for n in range(8)), *lines]))
    recording = ek.read(tmp_path / "x.csv", kind="profile")
    assert len(recording.labels) == len(recording.samples) == n_kept
    assert len(recording.warnings) == 5 - n_kept


@pytest.mark.parametrize("footer", ["Total,2", "TOTAL:,", "2,Grand total", ",Total"])
def test_a_manifests_total_is_no_file(tmp_path, footer):
    header = "label,path" if footer[0] == "2" else "path,label"
    rows = ["a.npy,total", "b.npy,mean"] if header == "path,label" else ["total,a.npy", "mean,b.npy"]
    (tmp_path / "list.csv").write_text("\n".join([header, *rows, footer]))
    assert [entry.label for entry in find(tmp_path / "list.csv", FindOptions())[0]] == ["total", "mean"]


def test_a_matlab_objects_handle_is_no_signal():
    path = Path(scipy.io.__file__).parent / "matlab/tests/data/parabola.mat"
    if not path.exists():
        pytest.skip("this SciPy comes without its sample files")
    with pytest.raises(ek.InputError, match="no numeric array, only parabola"):
        ek.read(path)


@pytest.mark.parametrize("container", ["WAV", "RF64"])
def test_a_wav_that_was_cut_short_warns(tmp_path, container):
    path = tmp_path / "x.wav"
    soundfile.write(path, np.sin(np.arange(1000)) / 2, 8000, format=container)
    assert not ek.read(path).warnings
    path.write_bytes(path.read_bytes()[:-400])
    assert "shorter than its header" in ek.read(path).warnings[0]


@pytest.mark.parametrize(
    ("second", "gaps"),
    [
        ({"core:global_index": 1040}, ()),
        ({"core:global_index": 1050}, (40,)),
        ({"core:global_index": 1040, "core:frequency": 1e9}, (40,)),
        ({}, (40,)),
    ],
)
def test_sigmf_captures_join_where_the_count_shows_no_gap(tmp_path, second, gaps):
    np.exp(1j * np.arange(100)).astype("<c8").tofile(tmp_path / "x.sigmf-data")
    captures = [{"core:sample_start": 0, "core:global_index": 1000}, {"core:sample_start": 40} | second]
    (tmp_path / "x.sigmf-meta").write_text(json.dumps({"global": {"core:datatype": "cf32_le"}, "captures": captures}))
    assert ek.read(tmp_path / "x.sigmf-meta").boundaries == gaps
