"""WAV files, through soundfile. Stereo is I and Q."""

import re
from pathlib import Path

import numpy as np
import soundfile

from echokind.errors import InputError
from echokind.io.options import ReadOptions
from echokind.io.recording import Recording, as_complex, excerpt, on_demand, rowwise

SAME_CHANNELS = "its left and right channels are equal, so it is one real signal, not I and Q: Doppler has no sign."
CUT_SHORT = re.compile(r"^data.*should be|Calculated frame count.*'ds64' chunk of [1-9]", re.MULTILINE)  # WAV, RF64


def read(path: Path, options: ReadOptions) -> Recording:
    info = soundfile.info(path)
    if not info.frames:
        raise InputError("holds no samples. Copy or record it again.")
    dtype = "float64" if info.subtype in ("DOUBLE", "PCM_32") else "float32"

    def fetch(start: int, stop: int) -> np.ndarray:
        return soundfile.read(path, start=start, stop=stop, dtype=dtype)[0]

    samples = on_demand(info.frames, fetch, info.frames * info.channels * np.dtype(dtype).itemsize)
    how, warnings = f"WAV, {info.subtype_info}, {info.channels} channel{'s' * (info.channels > 1)}", []
    if info.channels == 2 and options.channel is None:
        if any(np.any(rows[:, 0] != rows[:, 1]) for rows in (samples[:64], excerpt(samples))):
            samples, how = rowwise(samples, as_complex), f"{how} as I and Q"
        else:
            samples = rowwise(samples, lambda rows: rows[:, 0])
            warnings.append(SAME_CHANNELS)
    # libsndfile reads what there is of a file that was cut short, and says so only in its log.
    if CUT_SHORT.search(info.extra_info):
        warnings.append("shorter than its header says, so the end may be missing. Copy it again.")
    return Recording(samples, path, how, prf=float(info.samplerate), kind="iq", warnings=tuple(warnings))
