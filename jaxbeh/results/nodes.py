"""A fit's draws in ArviZ's layout, and back."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbeh.core.draws import Draws, Varying

if TYPE_CHECKING:
    import xarray as xr

_LONGEST_KEY = 240  # Bytes. netCDF allows 256, and a name that is taken grows.


def to_nodes(groups: Sequence[Draws], labels: Sequence[str] | None) -> dict[str, "xr.Dataset"]:
    """With the `labels` of `by` groups, there is a dimension `group`, and levels run end to end."""
    fitted = [draws for draws in groups if draws.population]
    if not fitted:
        return {}
    chains, length = next(iter(fitted[0].population.values())).shape
    coords: dict[str, Any] = {"chain": np.arange(chains), "draw": np.arange(length)}
    if labels is not None:
        coords["group"] = list(labels)

    taken = {"chain", "draw", "group"}
    main = _stacked([draws.population for draws in groups], coords, taken)
    _add_effects(main, groups, labels, taken)
    nodes = {}
    if any(draws.scatter for draws in groups):
        nodes["scatter"] = _stacked([draws.scatter for draws in groups], coords, set(coords))
    if not fitted[0].statistics:
        return {"replicates": main, **nodes}
    statistics = _stacked([draws.statistics for draws in groups], coords, set(coords))
    return {"posterior": main, "sample_stats": statistics, **nodes}


def new_key(name: str, taken: set[str]) -> str:
    """A name that netCDF accepts, which is added to those `taken`."""
    key = re.sub(r"[/\x00-\x1f\x7f]|^\W|\s$", "_", name)
    key = key.encode(errors="replace")[:_LONGEST_KEY].decode(errors="ignore").rstrip()
    while key in taken:
        key += "_"
    taken.add(key)
    return key


def _stacked(
    groups: Sequence[Mapping[str, np.ndarray]], coords: Mapping[str, Any], taken: set[str]
) -> "xr.Dataset":
    """A variable for each name in any group. It is blank for a group that lacks it."""
    import xarray as xr

    shape = (len(coords["chain"]), len(coords["draw"]))
    dtypes = {name: values.dtype for group in groups for name, values in group.items()}
    variables = {}
    for name, dtype in dtypes.items():
        blank = np.full(shape, np.nan if dtype.kind == "f" else 0, dtype)
        values = np.stack([group.get(name, blank) for group in groups], axis=2)
        if "group" not in coords:
            values = values[..., 0]
        variables[new_key(name, taken)] = xr.Variable(list(coords), values, {"name": name})
    return xr.Dataset(variables, coords)


def _add_effects(
    main: "xr.Dataset", groups: Sequence[Draws], labels: Sequence[str] | None, taken: set[str]
) -> None:
    """Effects share a dimension if they have the same factor, and the same groups have them."""
    import xarray as xr

    dimensions: dict[tuple[str, tuple[int, ...]], str] = {}
    for name in dict.fromkeys(name for draws in groups for name in draws.effects):
        effects = {
            i: draws.effects[name] for i, draws in enumerate(groups) if name in draws.effects
        }
        factor = next(iter(effects.values())).factor
        levels_of = (factor, tuple(effects))
        if levels_of not in dimensions:
            dimensions[levels_of] = new_key(factor, taken)
        dimension = dimensions[levels_of]
        main.coords[dimension] = [
            level if labels is None else f"{labels[i]}/{level}"
            for i, effect in effects.items()
            for level in effect.labels
        ]
        sizes = [len(effects[i].labels) if i in effects else 0 for i in range(len(groups))]
        values = [effect.values for effect in effects.values()]
        main[new_key(name, taken)] = xr.Variable(
            ("chain", "draw", dimension),
            values[0] if len(values) == 1 else np.concatenate(values, axis=2),
            {"name": name, "factor": factor, "sizes": np.array(sizes)},
        )


def from_nodes(nodes: Mapping[str, "xr.Dataset"]) -> tuple[Draws, ...]:
    main = nodes.get("posterior", nodes.get("replicates"))
    if main is None:
        return ()
    sample_stats = nodes.get("sample_stats")
    labels = main.coords["group"].to_numpy().tolist() if "group" in main.coords else [None]
    groups = []
    for i, label in enumerate(labels):
        population = _unstacked(main, i)
        statistics = _unstacked(sample_stats, i) if population and sample_stats else {}
        scatter = _unstacked(nodes["scatter"], i) if "scatter" in nodes else {}
        groups.append(Draws(population, _effects(main, i, label), statistics, scatter))
    return tuple(groups)


def _unstacked(dataset: "xr.Dataset", group: int) -> dict[str, np.ndarray]:
    """Undo `_stacked` for one group."""
    arrays = {}
    for variable in dataset.data_vars.values():
        if "factor" not in variable.attrs:
            values = np.atleast_3d(variable.to_numpy())[..., group].copy()
            if not np.isnan(values).all():
                arrays[variable.attrs["name"]] = values
    return arrays


def _effects(main: "xr.Dataset", group: int, label: str | None) -> dict[str, Varying]:
    """Undo `_add_effects` for one group."""
    effects = {}
    for variable in main.data_vars.values():
        sizes = np.atleast_1d(variable.attrs.get("sizes", np.zeros(group + 1)))
        if not sizes[group]:
            continue
        span = slice(sizes[:group].sum(), sizes[: group + 1].sum())
        levels = variable.coords[variable.dims[2]].to_numpy()[span].tolist()
        if label is not None:
            levels = [level[len(label) + 1 :] for level in levels]
        values = variable.to_numpy()[..., span]
        effects[variable.attrs["name"]] = Varying(variable.attrs["factor"], levels, values)
    return effects
