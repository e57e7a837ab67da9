"""The README's and the tutorial's examples run as they are written."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from scipy.io import savemat

from echokind import simulate

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def run_python(code):
    Path("example.py").write_text(code)
    return runpy.run_path("example.py")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_tutorial(cli, capsys):
    printed = {}
    for line in "".join(blocks("docs/tutorial.md", "sh")).splitlines():
        words = [each for word in shlex.split(line)[1:] for each in (Path().glob(word) if "*" in word else [word])]
        result = cli(*words)
        assert result.status == 0, result.err
        printed[words[0]] = result.out
    assert printed["predict"].count("unknown") == 3
    assert "hexacopter" in printed["scan"]
    assert all(Path(name).exists() for name in ("flights-inspect.png", "rotors.html", "later.html", "timeline.png"))
    run_python(blocks("docs/tutorial.md", "python")[0])
    assert capsys.readouterr().out.startswith("hexacopter")


def test_the_readme():
    radar = simulate.Radar(prf=5000)
    flights = simulate.rotorcraft_flights(["bird", "hexacopter"], 5, duration_s=0.1, radar=radar, snr_db=(15, 20))
    for flight in flights[:-1]:
        Path("recordings", flight.label).mkdir(parents=True, exist_ok=True)
        savemat(f"recordings/{flight.label}/{flight.name}.mat", {"iq": flight.samples})
    savemat("new.mat", {"iq": flights[-1].samples})
    names = run_python(blocks("README.md", "python")[0])
    assert names["model"].classes_.tolist() == ["bird", "hexacopter"]
    assert names["decisions"].probabilities[0, 1] > 0.5
