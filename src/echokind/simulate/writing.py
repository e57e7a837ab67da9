"""Flights as a folder for each class, which is what `echokind train` reads."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from echokind.errors import InputError
from echokind.files import written_whole
from echokind.simulate.flights import Flight


def check_unused(folder: Path) -> None:
    """Refuse a place that holds anything, so that nothing is overwritten and no two data sets are mixed."""
    try:
        used = folder.exists() and (not folder.is_dir() or any(folder.iterdir()))
    except OSError as error:
        raise InputError(f"{folder}: cannot be opened: {error.strerror}. Choose another folder.") from error
    if used:
        raise InputError(f"{folder}: already exists and is not an empty folder. Choose a new or empty one.")


def write_flights(flights: Sequence[Flight], folder: str | Path) -> list[Path]:
    """Write IQ as SigMF pairs and profiles as .npy into a new or empty folder. Return each flight's path."""
    folder = Path(folder)
    check_unused(folder)
    for name, count in Counter(flight.name for flight in flights).items():
        if count > 1:
            raise InputError(f'{count} flights are called "{name}". Simulate each set with its own seed.')
    paths = []
    with ExitStack() as all_written:  # no class appears until every one is complete
        scratch = {}
        for label in dict.fromkeys(flight.label for flight in flights):
            if not label or label.startswith(".") or Path(label).name != label:
                raise InputError(f'The type "{label}" cannot name a folder. Rename it, with no slash or leading dot.')
            scratch[label] = all_written.enter_context(written_whole(folder / label))
            scratch[label].mkdir()
        for flight in flights:
            write = _write_iq if flight.samples.ndim == 1 else _write_profiles
            paths.append(folder / flight.label / write(flight, scratch[flight.label]).name)
    return paths


def _write_profiles(flight: Flight, folder: Path) -> Path:
    path = folder / f"{flight.name}.npy"
    np.save(path, flight.samples, allow_pickle=False)
    return path


def _write_iq(flight: Flight, folder: Path) -> Path:
    from sigmf import SigMFFile

    data, meta = folder / f"{flight.name}.sigmf-data", folder / f"{flight.name}.sigmf-meta"
    flight.samples.astype("<c8").tofile(data)
    about = {
        "core:datatype": "cf32_le",
        "core:sample_rate": float(flight.radar.prf),
        "core:description": f"Simulated {flight.label} at an SNR of {flight.snr_db:.1f} dB",
        "core:recorder": "echokind simulate",
    }
    recording = SigMFFile(data_file=data, global_info=about)
    recording.add_capture(0, {"core:frequency": float(flight.radar.carrier_hz)})
    recording.tofile(meta)
    return meta
