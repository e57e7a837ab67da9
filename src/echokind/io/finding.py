"""Which files make up a data set, and the label and group that each gets from its path or from a manifest."""

import csv
import os
import re
import unicodedata
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path

from echokind.errors import InputError
from echokind.io import limits
from echokind.io.options import LABELLING, ReadOptions, option
from echokind.io.reading import MUTE_ENDINGS, PICKLE_ENDINGS, format_by_ending
from echokind.io.tables import TOTAL, read_text

PATH_NAMES = ("path", "file", "filename", "filepath")
NOT_DATA = re.compile(r"\..*|__MACOSX|~\$.*|(readme|licen[cs]e|notes)(\.txt)?", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class FindOptions(ReadOptions):
    """How to find a data set's files, as well as how to read them."""

    pattern: str | None = option(
        LABELLING,
        "Take labels and groups from names: '{date}_{group}_{label}_*.mat'. Other files are left out.",
        metavar="TEXT",
    )
    parts: str | None = option(LABELLING, "What marks the I file and the Q file of a pair: RE,IM.", metavar="I,Q")
    group_regex: str | None = option(
        LABELLING,
        "Take the group (person, flight, day) from the path within DATA. Default: each file.",
        metavar="REGEX",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.parts is not None and (len(self.part_names) != 2 or len(set(self.part_names) - {""}) != 2):
            raise InputError(f"--parts is {self.parts!r}. Give the marks of the I and Q files, as in RE,IM.")
        try:
            re.compile(self.group_regex or "")
        except re.error as error:
            raise InputError(f"--group-regex {self.group_regex!r} is not a regular expression: {error}.") from None

    @property
    def part_names(self) -> list[str]:
        return [name.strip() for name in self.parts.split(",")] if self.parts else []


@dataclass(frozen=True)
class Entry:
    """One recording: a file, or the I file of a pair."""

    path: Path
    label: str | None = None
    group: str | None = None
    prf: float | None = None
    partner: Path | None = None  # the Q file


def find(data: Path, options: FindOptions) -> tuple[list[Entry], list[str]]:
    """The recordings in a folder, a manifest or a lone file, and warnings about files that were left out."""
    if "{part}" in (options.pattern or "") and not options.parts:
        raise InputError("--pattern has a {part}. Name the I and Q parts with --parts, as in RE,IM.")
    if not data.exists():
        raise InputError(f"{data}: no such file or folder. Check the path.")
    warnings: list[str] = []
    if data.is_dir():
        root, entries = data, _in_folder(data, options, warnings)
    else:
        root, entries = data.parent, _in_manifest(data) or [Entry(data)]
    return _grouped(paired(entries, options), root, options), warnings


def paired(entries: list[Entry], options: FindOptions) -> list[Entry]:
    """One entry for each recording, whether one of its two files was named or both."""
    found: dict[tuple[Path, str | None], Entry] = {}
    for entry in entries:
        if entry.path.suffix == ".sigmf-data":
            entry = replace(entry, path=entry.path.with_suffix(".sigmf-meta"))
        elif span := _part_span(entry.path, options):
            name = entry.path.as_posix()
            first, second = (Path(name[: span[0]] + part + name[span[1] :]) for part in options.part_names)
            if options.given("parts") or (first.exists() and second.exists()) or format_by_ending(first) == "text":
                entry = replace(entry, path=first, partner=second)
        found.setdefault((entry.path, entry.label), entry)
    return list(found.values())


def _part_span(path: Path, options: FindOptions) -> tuple[int, int] | None:
    if not options.parts:
        return None
    if "{part}" in (options.pattern or "") and (match := _compiled(options).search(path.as_posix())):
        return match.span("part")
    either = "|".join(map(re.escape, options.part_names))
    marks = list(re.finditer(rf"(?<![A-Za-z])(?:{either})(?![A-Za-z])(?=[^/]*$)", path.as_posix()))
    return marks[-1].span() if marks else None


def _compiled(options: FindOptions) -> re.Pattern[str]:
    """A pattern as an expression that matches the end of a path. Each {name} matches as little as it can."""
    pieces: list[str] = []
    for token in re.split(r"(\{[A-Za-z_]\w*\}|\*+/?|\?)", options.pattern or "", flags=re.ASCII):
        if token.startswith("*"):
            pieces.append("(?:.*/)?" if token == "**/" else "[^/]*?" + token.lstrip("*"))
        elif re.fullmatch(r"\{[A-Za-z_]\w*\}", token, flags=re.ASCII):
            name = token[1:-1]
            body = "|".join(map(re.escape, options.part_names)) if name == "part" else "[^/]+?"
            pieces.append(f"(?P={name})" if f"(?P<{name}>{body})" in pieces else f"(?P<{name}>{body})")
        else:
            pieces.append("[^/]" if token == "?" else re.escape(token))
    return re.compile(f"(?:^|/){''.join(pieces)}$")


def _files_under(folder: Path) -> list[Path]:
    files = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        if len(here.parts) - len(folder.parts) > limits.MAX_NESTING:
            raise InputError(f"{here}: is over {limits.MAX_NESTING} folders deep. Is there a link to its own parent?")
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        files += [here / name for name in names if not NOT_DATA.fullmatch(name)]
    return sorted(files)


def _in_folder(folder: Path, options: FindOptions, warnings: list[str]) -> list[Entry]:
    everything = _files_under(folder)
    endings = MUTE_ENDINGS + PICKLE_ENDINGS
    files = [path for path in everything if format_by_ending(path) or path.suffix.lower() in endings]
    if options.sample_type or options.file_format:
        files = files or everything
    entries, why = [], f"do not match --pattern {options.pattern}"
    if options.pattern:
        pattern = _compiled(options)
        matches = ((path, pattern.search(path.relative_to(folder).as_posix())) for path in everything)
        entries = [Entry(path, m.groupdict().get("label"), m.groupdict().get("group")) for path, m in matches if m]
        if not entries and options.given("pattern") and everything:
            example = (files or everything)[0].relative_to(folder)
            raise InputError(f"{folder}: no file matches --pattern {options.pattern}. The names are like {example}.")
    if not entries:
        why = "are not in a class's folder"
        nested = [Entry(path, path.relative_to(folder).parts[0]) for path in files if path.parent != folder]
        entries = nested or [Entry(path) for path in files]
    elif "{label}" not in (options.pattern or ""):
        entries = [
            replace(e, label=None if e.path.parent == folder else e.path.relative_to(folder).parts[0]) for e in entries
        ]
    if not entries:
        raise InputError(f"{folder}: has no recordings in a known format. For other endings, pass --file-format.")
    used = {entry.path.with_suffix("") for entry in entries}
    if left := [path for path in files if path.with_suffix("") not in used]:
        warnings.append(f"{len(left)} of the files, such as {left[0]}, {why} and were left out.")
    return entries


def _in_manifest(path: Path) -> list[Entry]:
    """The rows of a manifest, or nothing if the file is not one."""
    if format_by_ending(path) != "text":
        return []
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            head = file.read(2**14).split("\n")
        for start, line in enumerate(head):
            for delimiter in ",;\t|":
                names = [cell.strip('"# \t\xa0').casefold() for cell in line.split(delimiter)]
                if _is_manifest_header(names):
                    text = read_text(path, limits.MAX_METADATA_BYTES).split("\n", start + 1)[start + 1 :]
                    return _manifest_rows(path, "".join(text), delimiter, names, start + 1)
    except (InputError, csv.Error, OSError) as error:
        raise InputError(f"{path}: {error}") from None
    return []


def _is_manifest_header(names: list[str]) -> bool:
    """A table of samples may name files too, in a title or beside its many columns of numbers."""
    has_label = "label" in names or "class" in names
    return 1 < len(names) <= 24 and ("path" in names or (has_label and not set(names).isdisjoint(PATH_NAMES)))


def _manifest_rows(path: Path, text: str, delimiter: str, names: list[str], first_line: int) -> list[Entry]:
    entries = []
    reader = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    for cells in reader:
        line, cells = first_line + reader.line_num, [cell.strip() for cell in cells]
        if not any(cells) or cells[0].startswith("#") or [cell.casefold() for cell in cells] == names:
            continue
        if any(map(TOTAL.fullmatch, cells)) and not any(_is_file(path.parent, cell) for cell in cells):
            continue
        if any(cells[len(names) :]):
            raise InputError(
                f"line {line} has more cells than the header. Put quotes round text that has a {delimiter!r}."
            )
        row = dict(zip(names, cells + [""] * len(names), strict=False))
        if "label" not in row and "class" not in row:
            raise InputError(f"has no label column, only {', '.join(names)}. A manifest is headed path,label.")
        name, label = next(row[key] for key in PATH_NAMES if key in row), row.get("label", row.get("class"))
        for column, value in (("path", name), ("label", label), ("group", row.get("group"))):
            if value == "":
                raise InputError(f"line {line} has no {column}. Fill it in, or remove the line.")
        if (rate := row.get("prf")) and not re.fullmatch(r"(?!\d{1,3}[.,]\d{3}$)\d+([.,]\d+)?([eE]\+?\d\d?)?", rate):
            raise InputError(f'line {line}: the prf "{rate}" is unclear. Write it in Hz, with no thousands mark.')
        prf = float(rate.replace(",", ".")) if rate else None
        entries.append(Entry(_on_disk(path.parent, name), label, row.get("group"), prf))
    if not entries:
        raise InputError("lists no files. Add a line of path,label for each recording.")
    return entries


def _is_file(folder: Path, cell: str) -> bool:
    """Whether a cell names a file, even one that is missing."""
    return Path(cell).suffix[1:2].isalpha() or os.path.isfile(_on_disk(folder, cell))  # noqa: PTH113


def _on_disk(folder: Path, name: str) -> Path:
    """A manifest's path, which may have been typed on Windows, or with accents composed otherwise than on disk."""
    spellings = [folder / unicodedata.normalize(form, name.replace("\\", "/")) for form in ("NFC", "NFD")]
    return next((path for path in (folder / name, *spellings) if os.path.exists(path)), folder / name)  # noqa: PTH110


def _grouped(entries: list[Entry], root: Path, options: FindOptions) -> list[Entry]:
    if not options.group_regex or (not options.given("group_regex") and entries[0].group is not None):
        return entries
    grouped = []
    for entry in entries:
        within = Path(os.path.relpath(entry.path, root)).as_posix()
        if match := re.search(options.group_regex, within):
            entry = replace(entry, group="/".join(filter(None, match.groups())) or match[0])
        elif options.given("group_regex"):
            raise InputError(f"{entry.path}: --group-regex {options.group_regex} finds no group in {within}. Widen it.")
        grouped.append(entry)
    return grouped
