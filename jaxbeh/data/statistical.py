"""Files that know their columns' types: of R, SPSS and Stata, and Parquet and Feather."""

import contextlib
import io
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxbeh.arguments import fold_name
from jaxbeh.data import cells, labels
from jaxbeh.data.table import Table
from jaxbeh.data.wanted import Wanted
from jaxbeh.errors import DataError, listing

_MISSING = re.compile(r"missing( value| data)?|no (response|answer)|not answered|timed? ?out")
_R_CODE = ("CLO", "ENV", "PROM", "LANG", "BCODE", "EXPR", "S4")


@contextlib.contextmanager
def _opening(path: Path, kind: str, package: str = "") -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about types that are read as plain values.
            yield
    except ImportError as error:
        raise DataError(f"Reading {path} needs one more package: pip install {package}") from error
    except DataError:
        raise
    except Exception as error:  # Each library raises many unrelated types.
        raise DataError(f"{path} cannot be opened as {kind} ({error}). Save it as CSV.") from error


def read_arrow(data: bytes, path: Path, wanted: Wanted) -> Table:
    with _opening(path, "Parquet or Feather", "pyarrow"):
        from pyarrow import BufferReader, feather, parquet

        if data.startswith(b"PAR1"):
            file = parquet.ParquetFile(BufferReader(data))
            cells.require_size(path, file.metadata.num_rows, file.metadata.num_columns)
            frame = file.read().to_pandas()
        else:
            frame = feather.read_feather(BufferReader(data))
    return _table(frame.reset_index() if any(frame.index.names) else frame, path, wanted)


def read_spss(data: bytes, path: Path, wanted: Wanted) -> Table:
    with _opening(path, "an SPSS file", "pyreadstat"):
        import pyreadstat

        encoding = wanted.options.encoding
        _, about = pyreadstat.read_sav(io.BytesIO(data), metadataonly=True, encoding=encoding)
        cells.require_size(path, about.number_rows or 0, about.number_columns or 0)
        frame: Any = pyreadstat.read_sav(io.BytesIO(data), encoding=encoding)[0]
    return _labelled(frame, about.variable_value_labels, path, wanted)


def read_stata(data: bytes, path: Path, wanted: Wanted) -> Table:
    with _opening(path, "a Stata file"):
        frame = pd.read_stata(io.BytesIO(data), convert_categoricals=False)
        worded = pd.read_stata(io.BytesIO(data)).select_dtypes("category")
    value_labels = {
        str(name): {
            x: word for x, word in zip(frame[name], column, strict=True) if type(word) is str
        }
        for name, column in worded.items()
    }
    return _labelled(frame, value_labels, path, wanted)


def _labelled(
    frame: pd.DataFrame, value_labels: Mapping[str, Mapping[Any, str]], path: Path, wanted: Wanted
) -> Table:
    """A column whose every value has a label gives the labels, and `name_code` the values."""
    notes = []
    for name, words in value_labels.items():
        column = frame[name]
        used = {code: words[code] for code in column.dropna().unique().tolist() if code in words}
        said = None
        if used and len(used) == column.nunique():
            order = list(dict.fromkeys(words[code] for code in sorted(words)))
            frame[name] = pd.Categorical(column.map(words), order)
            frame[f"{name}_code"] = frame.get(f"{name}_code", column)
            said = f"Read {name!r} by its value labels. For the numbers, name {name + '_code'!r}."
        else:
            changes = [x for key, x in wanted.recode.items() if fold_name(key) == fold_name(name)]
            settled = {labels.text(code) for change in changes for code in change}
            used = {code: word for code, word in used.items() if labels.text(code) not in settled}
            missing = [code for code, word in used.items() if _MISSING.fullmatch(word.casefold())]
            frame[name] = column.mask(column.isin(missing))
            if missing:
                codes = listing(map(labels.text, missing), quoted=False)
                said = f"Read {codes} in {name!r} as no value, as its label says."
            if wanted.found_in([name]):
                _require_no_codes(frame[name], used, path, wanted)
        if said and wanted.found_in([name]):
            notes.append(said)
    table = _table(frame, path, wanted)
    return replace(table, notes=(*table.notes, *notes))


def _require_no_codes(
    column: pd.Series, words: Mapping[Any, str], path: Path, wanted: Wanted
) -> None:
    """A labelled value among times, or far from the other values, may stand for no value."""
    if not pd.api.types.is_numeric_dtype(column):
        return
    name = str(column.name)
    is_labelled = column.isin(list(words))
    is_time = fold_name(name) == fold_name(wanted.rt or "")
    distances = (column - column.median()).abs()
    is_far = distances > 10 * distances[~is_labelled].max()
    codes = [labels.text(float(x)) for x in column[is_labelled & (is_far | is_time)].unique()]
    if codes:
        raise DataError(
            f"In {path}, {name!r} has {listing(codes, quoted=False)}, labelled "
            f"{listing(words[float(code)] for code in codes)}. If that means no value, give "
            f"{labels.recoding(name, dict.fromkeys(codes))}. If it is a measure, give "
            f"{labels.recoding(name, {code: code for code in codes})}."
        )


def read_r(data: bytes, path: Path, wanted: Wanted) -> Table:
    """An `.rds` file, or the data frame in an `.RData` file that has the wanted columns."""
    import rdata

    class DataOnly(rdata.conversion.SimpleConverter):
        """A workspace also holds functions and models, on which the library can fail."""

        def _convert_next(self, data: Any) -> Any:
            is_code = isinstance(data, rdata.parser.RObject) and data.info.type.name in _R_CODE
            return None if is_code else super()._convert_next(data)

    with _opening(path, "R data"):
        classes = {
            **rdata.conversion.DEFAULT_CLASS_MAP,
            "data.frame": _data_frame,
            "factor": _factor,
        }
        converter = DataOnly(classes, default_encoding=wanted.options.encoding or "utf8")
        found = converter.convert(rdata.parser.parse_data(data, extension=path.suffix))
    objects = found if isinstance(found, dict) else {path.stem: found}
    frames = {str(name): x for name, x in objects.items() if isinstance(x, pd.DataFrame)}
    headers = {name: list(frame.columns) for name, frame in frames.items()}
    return cells.choose(headers, lambda name: _table(frames[name], path, wanted), path, wanted)


def _factor(codes: Any, attributes: Mapping[str, Any]) -> "pd.Categorical[str]":
    """The level that `addNA` makes is a gap."""
    levels = pd.Series([None, *attributes["levels"]], dtype=object)
    return pd.Categorical(levels[np.ma.filled(codes, 0)], levels.dropna().map(str))


def _data_frame(columns: Mapping[str, Any], _: Mapping[str, Any]) -> pd.DataFrame:
    """A matrix in a column, as `scale` and `poly` leave, becomes columns, as in `write.csv`."""
    flat = {}
    for name, values in columns.items():
        if isinstance(values, pd.DataFrame):
            flat |= {f"{name}.{inner}": x.array for inner, x in values.items()}
        elif getattr(values, "ndim", 1) == 2:
            parts = np.asarray(values).T
            flat |= {name if len(parts) == 1 else f"{name}.{i}": x for i, x in enumerate(parts, 1)}
        elif isinstance(values, np.ma.MaskedArray):
            flat[name] = pd.array(values.tolist())
        else:
            flat[name] = values
    return pd.DataFrame(flat)


def _table(frame: pd.DataFrame, path: Path, wanted: Wanted) -> Table:
    """Its texts get the type of strings, since none of them is a number or a gap in disguise."""
    if wanted.options.names:
        raise DataError(f"{path} names its own columns, so it takes no `names`.")
    texts = [name for name, x in frame.items() if pd.api.types.infer_dtype(x) == "string"]
    return cells.from_frame(frame.astype(dict.fromkeys(texts, "string")), path, wanted)
