"""A fit's draws in ArviZ's layout, and back."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbeh.core.draws import Draws, Varying

if TYPE_CHECKING:
    import xarray as xr


def to_nodes(groups: Sequence[Draws], labels: Sequence[str] | None) -> dict[str, "xr.Dataset"]:
    """With the `labels` of `by` groups, there is a dimension `group`, and levels run end to end."""
    import xarray as xr

    fitted = [draws for draws in groups if draws.population]
    if not fitted:
        return {}
    shape = next(iter(fitted[0].population.values())).shape
    coords: dict[str, Any] = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
    coords |= {} if labels is None else {"group": list(labels)}
    taken = {"chain", "draw", "group"}

    def key(name: str) -> str:
        """A name that netCDF accepts."""
        name = re.sub(r"[/\x00-\x1f\x7f]|^\W|\s$", "_", name)[:60]
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    def stacked(parts: list[Mapping[str, np.ndarray]]) -> dict[str, "xr.Variable"]:
        variables = {}
        for name, kind in {name: x.dtype for part in parts for name, x in part.items()}.items():
            blank = np.full(shape, np.nan if kind.kind == "f" else 0, kind)
            values = np.stack([part.get(name, blank) for part in parts], axis=2)
            values = values[..., 0] if labels is None else values
            variables[key(name)] = xr.Variable(list(coords), values, {"name": name})
        return variables

    main = xr.Dataset(stacked([draws.population for draws in groups]), coords)
    dimensions: dict[tuple[str, tuple[int, ...]], str] = {}
    for name in dict.fromkeys(name for draws in groups for name in draws.effects):
        own = {i: draws.effects[name] for i, draws in enumerate(groups) if name in draws.effects}
        kind = next(iter(own.values())).factor, tuple(own)
        dimension = dimensions[kind] = dimensions.get(kind) or key(kind[0])
        prefix = {i: "" if labels is None else f"{labels[i]}/" for i in own}
        main.coords[dimension] = [prefix[i] + x for i, part in own.items() for x in part.labels]
        sizes = [len(own[i].labels) if i in own else 0 for i in range(len(groups))]
        values = [part.values for part in own.values()]
        main[key(name)] = xr.Variable(
            ("chain", "draw", dimension),
            values[0] if len(values) == 1 else np.concatenate(values, axis=2),
            {"name": name, "factor": kind[0], "sizes": np.array(sizes)},
        )
    if not fitted[0].statistics:
        return {"replicates": main}
    taken = set(coords)
    statistics = xr.Dataset(stacked([draws.statistics for draws in groups]), coords)
    return {"posterior": main, "sample_stats": statistics}


def from_nodes(nodes: Mapping[str, "xr.Dataset"]) -> tuple[Draws, ...]:
    main = nodes.get("posterior", nodes.get("replicates"))
    if main is None:
        return ()
    labels = main.coords["group"].to_numpy().tolist() if "group" in main.coords else [None]
    return tuple(_group(main, nodes.get("sample_stats"), i, x) for i, x in enumerate(labels))


def _group(main: "xr.Dataset", statistics: "xr.Dataset | None", i: int, label: Any) -> Draws:
    def own(dataset: "xr.Dataset") -> dict[str, np.ndarray]:
        variables = [x for x in dataset.data_vars.values() if "factor" not in x.attrs]
        values = {x.attrs["name"]: np.atleast_3d(x.to_numpy())[..., i].copy() for x in variables}
        return {name: x for name, x in values.items() if not np.isnan(x).all()}

    effects = {}
    for x in main.data_vars.values():
        sizes = np.atleast_1d(x.attrs.get("sizes", np.zeros(i + 1)))
        if sizes[i]:
            span = slice(sizes[:i].sum(), sizes[: i + 1].sum())
            names = x.coords[x.dims[2]].to_numpy()[span].tolist()
            names = names if label is None else [name[len(label) + 1 :] for name in names]
            effects[x.attrs["name"]] = Varying(x.attrs["factor"], names, x.to_numpy()[..., span])
    population = own(main)
    return Draws(population, effects, own(statistics) if population and statistics else {})
