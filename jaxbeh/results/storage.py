"""The stored format: a netCDF tree of tables and draws. docs/stored-format.md describes it."""

import contextlib
import io
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxbeh.errors import DataError
from jaxbeh.results import damage, files
from jaxbeh.system import checksums, home

FORMAT_VERSION = 2


def to_tree(
    header: Mapping[str, Any], tables: Mapping[str, pd.DataFrame], arrays: Mapping[str, xr.Dataset]
) -> xr.DataTree:
    """`header` must be plain enough for JSON."""
    attrs = {"jaxbeh_format": FORMAT_VERSION, "header": json.dumps(header, default=_plain)}
    encoded = {name: _encode(table) for name, table in tables.items()}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **arrays, **encoded})


def to_bytes(tree: xr.DataTree) -> bytes:
    """In memory, since HDF5 copes badly with a full disk or a drive that has no locks."""
    stored = io.BytesIO()
    tree.to_netcdf(stored, engine="h5netcdf")
    checksum = checksums.of(stored.getvalue())
    stored.seek(0, os.SEEK_END)
    stored.write(checksum)
    return stored.getvalue()


def write(tree: xr.DataTree, path: str | os.PathLike[str]) -> None:
    files.write(path, to_bytes(tree))


def read(
    path: str | os.PathLike[str],
) -> tuple[dict[str, Any], dict[str, pd.DataFrame], dict[str, xr.Dataset]]:
    """What `to_tree` was given. The header gains the file's `format`."""
    with refusing_damage(path):
        tree = _open(path, whole=True)
        nodes = {name: node.to_dataset() for name, node in tree.children.items()}
        tables = {name: _decode(node) for name, node in nodes.items() if "columns" in node.attrs}
        arrays = {name: node for name, node in nodes.items() if name not in tables}
        version = {"format": int(tree.attrs["jaxbeh_format"])}
        return json.loads(tree.attrs["header"]) | version, tables, arrays


def header(path: str | os.PathLike[str]) -> dict[str, Any]:
    with refusing_damage(path):
        return json.loads(_open(path, whole=False).attrs["header"])


@contextlib.contextmanager
def refusing_damage(path: str | os.PathLike[str]) -> Iterator[None]:
    """Damage can surface as nearly any error, in HDF5 or in what makes sense of its output."""
    try:
        yield
    except (DataError, MemoryError, ImportError):
        raise
    except FileNotFoundError as error:
        raise DataError(f"There is no file {path}.") from error
    except (PermissionError, IsADirectoryError) as error:
        raise DataError(f"Cannot read {path}: {files.reason(error)}.") from error
    except Exception as error:
        raise DataError(
            f"{path} is not a saved fit, or is damaged: {error}. Use another copy, or fit again."
        ) from error


def _open(path: str | os.PathLike[str], *, whole: bool) -> Any:
    opener = xr.open_datatree if whole else xr.open_dataset
    with home.expanded(path).open("rb") as file:
        damage.require_intact(file)
        with opener(file, engine="h5netcdf", decode_timedelta=True) as tree:
            tree.load()
    version = tree.attrs.get("jaxbeh_format")
    if version is None:
        raise DataError(f"{path} is a netCDF file, but not a fit that jaxbeh saved.")
    if version > FORMAT_VERSION:
        raise DataError(
            f"{path} has format {version}, and this jaxbeh reads up to {FORMAT_VERSION}. "
            "Upgrade jaxbeh to open it."
        )
    return tree


def _encode(table: pd.DataFrame) -> xr.Dataset:
    """One variable per column. Users' names go in attributes, since netCDF refuses some."""
    variables = {"index": _encode_column(table.index.to_flat_index().to_series())}
    for i, (name, column) in enumerate(table.items()):
        key = str(name) if _can_be_key(str(name)) else f"column_{i}"
        variables[key] = _encode_column(column)
    _, *keys = variables
    columns = list(zip(keys, table.columns, strict=True))
    return xr.Dataset(variables, attrs={"columns": json.dumps(columns)})


def _can_be_key(name: str) -> bool:
    is_reserved = name in ("index", "row") or name.startswith(("_", "column_"))
    return name.isidentifier() and name.isascii() and not is_reserved


def _encode_column(column: pd.Series) -> xr.Variable:
    attrs = {"pandas_type": str(column.dtype), "pandas_name": json.dumps(column.name, default=str)}
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf" and column.dtype != "f2":
        return xr.Variable("row", column.to_numpy(), attrs)
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        labels = column.cat.categories
        attrs["ordered"] = json.dumps(column.cat.ordered)
    else:
        codes, labels = pd.factorize(column)
    attrs["labels"] = json.dumps(labels.tolist(), default=_plain)
    return xr.Variable("row", codes.astype(np.int32), attrs)


def _plain(label: Any) -> Any:
    """What JSON holds for a label that is not text, a number or a boolean."""
    return label.item() if isinstance(label, np.number | np.bool_) else str(label)


def _decode(dataset: xr.Dataset) -> pd.DataFrame:
    columns = json.loads(dataset.attrs["columns"])
    index = pd.Index(_decode_column(dataset["index"]))
    table = pd.DataFrame({name: _decode_column(dataset[key]) for key, name in columns})
    return table.set_axis(index.rename(json.loads(dataset["index"].attrs["pandas_name"])))


def _decode_column(variable: xr.DataArray) -> pd.Series:
    values = variable.to_numpy()
    attrs = variable.attrs
    if "labels" not in attrs:
        return pd.Series(values)
    labels = [tuple(x) if isinstance(x, list) else x for x in json.loads(attrs["labels"])]
    if "ordered" in attrs:
        dtype = pd.CategoricalDtype(labels, ordered=json.loads(attrs["ordered"]))
        return pd.Series(pd.Categorical.from_codes(values, dtype=dtype))  # pyright: ignore
    # A missing value has the code -1, which picks the last.
    column = pd.Series([*labels, np.nan], dtype=object).iloc[values].reset_index(drop=True)
    return column.astype(attrs["pandas_type"])
