"""Time `ek.read` against the library underneath it, on the same file. Run: python benchmarks/reading.py"""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np
import sigmf
import soundfile
from PIL import Image
from scipy.io import loadmat, savemat

import echokind as ek

N_BINARY, N_TEXT = 2_000_000, 100_000
Case = tuple[str, Path, dict, Callable[[], object]]  # name, file, options, and the library's own reading


def _binary_cases(folder: Path, pairs: np.ndarray) -> Iterator[Case]:
    iq, counts = pairs @ [1, 1j], (pairs * 2**15).astype("<i2")
    savemat(path := folder / "x.mat", {"x": iq})
    yield "MAT", path, {}, lambda: loadmat(path)
    savemat(path := folder / "packed.mat", {"x": pairs[: len(pairs) // 8]}, do_compression=True)
    yield "MAT, compressed", path, {}, lambda: loadmat(path)

    def by_h5py() -> np.ndarray:
        with h5py.File(path) as file:
            return file["x"][()]

    with h5py.File(path := folder / "x.h5", "w") as file:
        file["x"] = np.rec.fromarrays(pairs.T, names="real,imag")
    yield "HDF5", path, {}, by_h5py
    np.save(path := folder / "x.npy", iq)
    yield "npy", path, {}, lambda: np.load(path)
    np.savez(path := folder / "x.npz", x=iq)
    yield "npz", path, {}, lambda: np.load(path)["x"]
    soundfile.write(path := folder / "x.wav", counts, 5000)
    yield "WAV", path, {}, lambda: soundfile.read(path, dtype="float32")
    counts.tofile(folder / "x.sigmf-data")
    meta = {"global": {"core:datatype": "ci16_le", "core:version": "1.2.0"}, "captures": [], "annotations": []}
    (path := folder / "x.sigmf-meta").write_text(json.dumps(meta))
    yield "SigMF", path, {}, lambda: sigmf.fromfile(path, skip_checksum=True).read_samples()
    iq.astype("<c8").tofile(path := folder / "x.cf32")
    yield "raw cf32", path, {}, lambda: np.fromfile(path, "<c8")
    counts.tofile(path := folder / "x.cs16")
    yield "raw cs16", path, {}, lambda: np.fromfile(path, "<i2").astype(np.float32) / 2**15
    layout = {"file_format": "dca1000", "lanes": 2, "receivers": 4, "chirp_samples": 100}

    def first_receiver() -> np.ndarray:
        values = np.fromfile(path, "<i2").reshape(-1, 4, 50, 4)[:, 0].astype(np.float32)
        return (values[..., :2] + 1j * values[..., 2:]).reshape(-1, 100)

    yield "DCA1000", path, layout, first_receiver
    Image.fromarray((counts[:, 0] >> 8).astype(np.uint8).reshape(500, -1)).save(path := folder / "x.png")
    yield "PNG", path, {}, lambda: np.asarray(Image.open(path))


def _text_cases(folder: Path, pairs: np.ndarray) -> Iterator[Case]:
    """`numpy.loadtxt` gets the same numbers in the plain form that it can read."""
    np.savetxt(path := folder / "counts.txt", pairs[:, 0] * 2**14, "%d")
    yield "text, one column", path, {}, lambda: np.loadtxt(path)
    np.savetxt(plain := folder / "x.csv", pairs, "%.6f", ",")
    yield "CSV, I and Q", plain, {}, lambda: np.loadtxt(plain, delimiter=",")
    (path := folder / "commas.csv").write_text("I;Q\n" + plain.read_text().replace(",", ";").replace(".", ","))
    yield "CSV, decimal commas", path, {}, lambda: np.loadtxt(plain, delimiter=",")
    np.savetxt(plain := folder / "j.txt", pairs, "%.6f%+.6fj")
    np.savetxt(path := folder / "i.txt", pairs, "%.6f%+.6fi")
    yield "text, a+bi", path, {}, lambda: np.loadtxt(plain, complex)
    np.savetxt(plain := folder / "table.csv", np.abs(pairs).reshape(-1, 200), "%.6f", ",")
    (path := folder / "labelled.csv").write_text("".join(f"car,{line}\n" for line in plain.read_text().split()))
    yield (
        "CSV, labelled profiles",
        path,
        {"kind": "profile", "label_columns": 0},
        lambda: np.loadtxt(plain, delimiter=","),
    )


def _cpu_ms(job: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.process_time()
    job(*arguments, **options)
    return 1000 * (time.process_time() - start)


def rows(repeats: int = 7) -> list[dict]:
    """For each format, the best CPU time of `ek.read` and of its library, and their ratio."""
    pairs, found = np.random.default_rng(0).uniform(-0.9, 0.9, (N_BINARY, 2)), []
    with tempfile.TemporaryDirectory() as folder:
        for cases in (_binary_cases(Path(folder), pairs), _text_cases(Path(folder), pairs[:N_TEXT])):
            for name, path, options, library in cases:
                ours = min(_cpu_ms(ek.read, path, **options) for _ in range(repeats))
                theirs = min(_cpu_ms(library) for _ in range(repeats))
                found.append({"format": name, "echokind_ms": ours, "library_ms": theirs, "ratio": ours / theirs})
    return found


def main() -> None:
    print("| format | `ek.read` (ms) | library (ms) | ratio |\n|---|---|---|---|")
    for row in rows():
        print("| {format} | {echokind_ms:.1f} | {library_ms:.1f} | {ratio:.2f} |".format(**row))


if __name__ == "__main__":
    main()
