"""One file of any kind, as a table. Its content decides the kind, where it can."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import IO

import chardet

from jaxbeh.data import matlab, records, statistical
from jaxbeh.data.cells import NO_TABLE, FileError
from jaxbeh.data.delimited import read_delimited
from jaxbeh.data.table import Table
from jaxbeh.data.wanted import Wanted
from jaxbeh.data.workbooks import read_workbook
from jaxbeh.errors import DataError, count

MOST_BYTES = 2 * 10**9
_READERS = {
    **dict.fromkeys((".parquet", ".pq", ".feather", ".arrow"), statistical.read_arrow),
    **dict.fromkeys((".sav", ".zsav"), statistical.read_spss),
    **dict.fromkeys((".rds", ".rdata", ".rda"), statistical.read_r),
    ".dta": statistical.read_stata,
    ".mat": matlab.read_matlab,
}
# The suffixes of tables. Of two files with the same name and trials, the earlier kind is read.
SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".tab", ".dat", ".iqdat", ".json", ".jsonl", ".ndjson"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", *_READERS),
)
_USE_THE_LOG = "Use the .txt log that E-Prime saved beside it, or export it as text from E-DataAid."
# Files that may hold people's trials in a form that jaxbeh does not open.
_OF_PROGRAMS = {
    **dict.fromkeys((".edat", ".edat2", ".edat3"), _USE_THE_LOG),
    ".psydat": "Use the CSV file that PsychoPy saved beside it.",
}
CLOSED = (*_OF_PROGRAMS, ".zip")
_UNREAD = {
    **_OF_PROGRAMS,
    **dict.fromkeys((".emrg", ".emrg2", ".emrg3"), "Export it as text from E-DataAid."),
    **dict.fromkeys((".7z", ".tar", ".tgz", ".rar", ".zst"), "Unpack it first."),
    ".pkl": "Open it with pandas, and pass the table.",
}
_COMPRESSED = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PEEK = 10_000  # Bytes.


def unpacked(path: Path) -> Path:
    """`a.csv` for `a.csv.gz`."""
    is_packed = path.suffix.casefold() in (*_COMPRESSED, ".zip") and Path(path.stem).suffix
    return path.with_suffix("") if is_packed else path


def suffix(path: Path) -> str:
    return unpacked(path).suffix.casefold()


def read_file(path: Path, wanted: Wanted, *, is_alone: bool = False) -> Table:
    kind = suffix(path)
    if kind in _UNREAD:
        message = f"jaxbeh cannot read {kind} files like {path}. {_UNREAD[kind]}"
        raise FileError(message, "of a kind that cannot be read")
    data = _bytes(path)
    if data.startswith(_WORKBOOK):
        return read_workbook(data, path, wanted)
    if data.startswith((b"$FL2", b"$FL3")):
        return statistical.read_spss(data, path, wanted)
    if kind in _READERS:
        return _READERS[kind](data, path, wanted)
    is_ascii = data.isascii() and b"\0" not in data and b"\x1b" not in data  # Not UTF-16 or JIS.
    encoding = wanted.options.encoding or ("ascii" if is_ascii else _encoding(data)) or "utf-8"
    text = _decoded(data, encoding, path)
    del data
    if records.EPRIME.match(text):
        table = records.read_eprime(text, path, wanted)
    elif records.JSON.match(text):
        table = records.read_json(text, path, wanted)
    else:
        table = read_delimited(text, path, wanted, is_alone=is_alone)
    if wanted.options.encoding or text.isascii() or encoding.casefold().startswith("utf"):
        return table
    said = f"Read the text as {encoding}. If its letters are wrong, give the `encoding`."
    return replace(table, encoding=encoding).note(said)


def is_text(path: Path) -> bool:
    """Judged from its start, so that a folder's pictures and recordings need not be read."""
    try:
        with _open(path) as file:
            start = file.read(_PEEK)
    except (*_READ_ERRORS, FileError):
        return False
    return _encoding(start) is not None


def require_bytes(what: object, size: int) -> None:
    if size > MOST_BYTES:
        raise DataError(
            f"{what} is too large: the limit is {MOST_BYTES / 1e9:g} GB. Fit the data in "
            "parts, or save only the rows and columns that you need."
        )


def _open(path: Path) -> IO[bytes] | io.BufferedIOBase:
    packing = path.suffix.casefold()
    if packing != ".zip":
        return _COMPRESSED.get(packing, open)(path, "rb")
    with zipfile.ZipFile(path) as archive:
        members = [x for x in archive.namelist() if not x.endswith("/") and "__MACOSX" not in x]
        if len(members) != 1 or suffix(Path(members[0])) not in SUFFIXES:
            has_tables = any(suffix(Path(member)) in SUFFIXES for member in members)
            message = (
                f"{path} holds {count(len(members), 'file')}, and not one table. Unpack it first."
            )
            raise FileError(message, "" if has_tables else NO_TABLE)
        return archive.open(members[0])


def _bytes(path: Path) -> bytes:
    try:
        require_bytes(path, path.stat().st_size)
        with _open(path) as file:
            pieces = []
            while piece := file.read(2**26):
                pieces.append(piece)
                require_bytes(f"{path}, unpacked,", sum(map(len, pieces)))
    except (*_READ_ERRORS, RuntimeError) as error:  # The last is for a zip with a password.
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read {path}: {cause}.") from error
    return b"".join(pieces)


def _encoding(data: bytes) -> str | None:
    era = chardet.EncodingEra.MODERN_WEB
    return chardet.detect(data, encoding_era=era, max_bytes=len(data) + 1)["encoding"]


def _decoded(data: bytes, encoding: str, path: Path) -> str:
    try:
        text = data.decode(encoding)
        if "\0" in text:
            raise UnicodeError("it has zero bytes")
    except (UnicodeError, LookupError) as error:
        raise DataError(
            f"{path} is not a text table with encoding={encoding!r}: {error}. If it is not "
            "damaged, give its `encoding`."
        ) from error
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    unix = text.replace("\r\n", "\n") if "\r" in text else text
    if "\r" not in unix:
        return unix
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
