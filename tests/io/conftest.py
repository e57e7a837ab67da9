import json
import tarfile
import zipfile

import h5py
import numpy as np
import pytest
import soundfile
from scipy.io import savemat

PRF = 2000


def pairs(iq):
    return np.column_stack([iq.real, iq.imag])


def save_v73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file[name] = np.rec.fromarrays([array.real.T, array.imag.T], names="real,imag")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_sigmf(path, data, datatype="cf32_le", captures=({"sample_start": 0},), annotations=(), **about):
    def core(fields):
        return {f"core:{key}": value for key, value in fields.items()}

    meta = {
        "global": core({"datatype": datatype, "version": "1.2.0", "sample_rate": PRF} | about),
        "captures": [core(capture) for capture in captures],
        "annotations": [core(mark) for mark in annotations],
    }
    path.with_suffix(".sigmf-data").write_bytes(bytes(data))
    path.with_suffix(".sigmf-meta").write_text(json.dumps(meta))
    return path.with_suffix(".sigmf-meta")


def save_archive(path, iq):
    meta = save_sigmf(path.with_name("inner"), iq.astype("<c8").tobytes())
    is_zip = path.suffix == ".zip"
    with zipfile.ZipFile(path, "w") if is_zip else tarfile.open(path, "w:" + path.name.partition(".sigmf.")[2]) as out:
        for member in (meta, meta.with_suffix(".sigmf-data")):
            (out.write if is_zip else out.add)(member, f"x/{member.name}")


def save_hdf5(path, iq):
    with h5py.File(path, "w") as file:
        file["run/iq"] = iq


def save_lines(lines):
    return lambda path, iq: path.write_text("\n".join(lines(iq)) + "\n")


# A file name, and how to write a signal to it.
WRITERS = {
    "complex.mat": lambda path, iq: savemat(path, {"Sig": iq, "fs": 1.0}),
    "packed.mat": lambda path, iq: savemat(path, {"run": {"iq": pairs(iq), "by": "me"}}, do_compression=True),
    "v4.mat": lambda path, iq: savemat(path, {"Sig": iq}, format="4"),
    "v73.mat": lambda path, iq: save_v73(path, Sig=iq[None]),
    "plain.h5": save_hdf5,
    "vector.npy": np.save,
    "rows.npy": lambda path, iq: np.save(path, pairs(iq).T.astype(">f8")),
    "one.npz": lambda path, iq: np.savez_compressed(path, iq=iq[:, None]),
    "numpy.txt": np.savetxt,
    "matlab.txt": save_lines(lambda iq: [f"{z.real} + {z.imag}i" for z in iq]),
    "timed.csv": save_lines(lambda iq: ["time (ms),Q,I", *(f"{n / 2},{z.imag},{z.real}" for n, z in enumerate(iq))]),
    "tabs.tsv": lambda path, iq: np.savetxt(path, pairs(iq), delimiter="\t"),
    "pcm16.wav": lambda path, iq: soundfile.write(path, (pairs(iq) * 2**15).astype(np.int16), PRF),
    "double.wav": lambda path, iq: soundfile.write(path, pairs(iq), PRF, "DOUBLE", format="RF64"),
    "pair.sigmf-meta": lambda path, iq: save_sigmf(path, iq.astype("<c8").tobytes()),
    "tar.sigmf": save_archive,
    "tar.sigmf.gz": save_archive,
    "tar.sigmf.xz": save_archive,
    "zip.sigmf.zip": save_archive,
    "raw.cf32": lambda path, iq: iq.astype("<c8").tofile(path),
    "raw.cs16": lambda path, iq: (pairs(iq) * 2**15).astype("<i2").tofile(path),
    "raw.cs8": lambda path, iq: (pairs(iq) * 128).astype("i1").tofile(path),
    "raw.cu8": lambda path, iq: (pairs(iq) * 128 + 128).astype("u1").tofile(path),
}


@pytest.fixture
def iq():
    """A noisy tone at +250 Hz that eight bits hold exactly, and so every format."""
    rng = np.random.default_rng(0)
    tone = 70 * np.exp(2j * np.pi * 250 / PRF * np.arange(300))
    return np.round(tone + rng.normal(0, 8, (300, 2)) @ [1, 1j]) / 128


@pytest.fixture(params=WRITERS)
def saved(request, tmp_path, iq):
    WRITERS[request.param](tmp_path / request.param, iq)
    return tmp_path / request.param


@pytest.fixture
def sigmf_file(tmp_path):
    return lambda data, *arguments, **about: save_sigmf(tmp_path / "x", data, *arguments, **about)
