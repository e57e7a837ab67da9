import numpy as np
import pytest
from PIL import Image


def test_a_row_of_a_table_is_drawn(cli, saved, trained, simulated, tmp_path):
    profiles = np.array(simulated("profile", seed=1)[0][:70])
    np.save(tmp_path / "$a^{.npy", profiles)
    result = cli("explain", saved("profile"), tmp_path / "$a^{.npy", "--row", 65, "-o", tmp_path / "why.png")
    assert result.status == 0
    assert f"row 65: {trained('profile').identify(profiles).label[65]}," in result.out
    assert Image.open(tmp_path / "why.png").width > 1000


def test_a_window_of_a_recording_is_drawn(cli, saved, simulated, tmp_path):
    np.save(tmp_path / "flight.npy", np.concatenate(simulated("iq", seed=1)[0][-4:]))
    result = cli("explain", saved("iq"), tmp_path / "flight.npy", "--start", 100, "-o", tmp_path / "why.svg")
    assert result.status == 0 and "pulses 100 to 868" in result.out
    assert "Doppler (Hz)" in (tmp_path / "why.svg").read_text()
    late = cli("explain", saved("iq"), tmp_path / "flight.npy", "--start", 2550, "-o", tmp_path / "late.png")
    assert late.status == 2 and "earlier --start" in late.err


@pytest.mark.parametrize(
    ("arguments", "message"), [(("--row", 70), "0 to 69"), (("--start", 1), "--row"), (("-o", "why.txt"), ".png")]
)
def test_a_bad_choice_is_refused_and_nothing_is_written(
    cli, saved, simulated, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    np.save("table.npy", np.array(simulated("profile")[0][:70]))
    result = cli("explain", saved("profile"), "table.npy", *arguments)
    assert result.status == 2 and message in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["table.npy"]
