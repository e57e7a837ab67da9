import numpy as np
import pytest
import sigmf

from echokind.simulate import AIRCRAFT, ROTORCRAFT, Radar, aircraft_flights, rotorcraft_flights


def test_rotorcraft_are_written_as_sigmf(cli, tmp_path):
    options = "--types bird,hexacopter --flights 2 --duration 0.5 --prf 8000 --carrier 9.4e9 --snr -3,5 --clutter none"
    result = cli("simulate", "rotorcraft", "-o", tmp_path / "my data", *options.split(), "--seed", 3)
    assert result.status == 0
    assert f"echokind train '{tmp_path / 'my data'}' -o model.ek --dwell 1024,2048,3072" in result.out
    assert len(list(tmp_path.glob("my data/*/*"))) == 8
    for flight in rotorcraft_flights(
        ["bird", "hexacopter"], 2, duration_s=0.5, radar=Radar(9.4e9, 8000), snr_db=(-3, 5), clutter_db=None, seed=3
    ):
        recording = sigmf.sigmffile.fromfile(tmp_path / "my data" / flight.label / f"{flight.name}.sigmf-meta")
        np.testing.assert_array_equal(recording.read_samples(), flight.samples)
        assert recording.get_global_field("core:sample_rate") == 8000
        assert recording.get_captures()[0]["core:frequency"] == 9.4e9


def test_aircraft_are_written_as_npy(cli, tmp_path):
    result = cli("simulate", "aircraft", "-o", tmp_path, "--flights", 1, "--profiles", 9, "--cells", 64, "--snr", 12)
    assert "--kind profile" in result.out
    assert {path.name for path in tmp_path.iterdir()} == set(AIRCRAFT)
    for flight in aircraft_flights(n_flights=1, n_profiles=9, n_cells=64, snr_db=(12, 12)):
        np.testing.assert_array_equal(np.load(tmp_path / flight.label / f"{flight.name}.npy"), flight.samples)


@pytest.mark.parametrize("named", [[], ["citation"]])
def test_outlier_types_come_alone_or_beside_named_ones(cli, tmp_path, named):
    types = ["--types", *named] if named else []
    cli("simulate", "aircraft", "-o", tmp_path, "--profiles", 2, "--outlier-types", 2, *types)
    assert {path.name for path in tmp_path.iterdir()} == {"outlier-0-01", "outlier-0-02", *named}


@pytest.mark.parametrize("output", [".", "notes.txt"])
def test_nothing_is_overwritten_or_mixed(cli, tmp_path, output):
    (tmp_path / "notes.txt").write_text("mine")
    result = cli("simulate", "aircraft", "-o", tmp_path / output)
    assert (result.status, "new or empty" in result.err) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("rotorcraft --types yak-42", "hexacopter"),
        ("rotorcraft --carrier 5.5", "in Hz"),
        ("rotorcraft --prf 0", "PRF"),
        ("rotorcraft --snr loud", "--snr"),
        ("rotorcraft --cells 64", "--cells"),
        ("aircraft --prf 5000", "--prf"),
        ("aircraft --cells 2", "cells"),
        ("aircraft --profiles 700000", "limit"),
        ("aircraft --outlier-types 0", "random types"),
    ],
)
def test_bad_options_write_nothing(cli, tmp_path, options, message):
    result = cli("simulate", *options.split(), "-o", tmp_path / "data")
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert not list(tmp_path.iterdir())


def test_help_names_every_type(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    text = cli("simulate", "--help").out
    assert all(name in text for name in [*ROTORCRAFT, *AIRCRAFT])
