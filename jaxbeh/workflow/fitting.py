"""`jb.fit`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from jaxbeh.arguments import checked
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.model import Model, require_model
from jaxbeh.core.notes import merged
from jaxbeh.core.preparation import prepare
from jaxbeh.core.ranges import with_ranges_checked
from jaxbeh.core.request import Request, Sampling
from jaxbeh.data.groups import Groups, split
from jaxbeh.data.reading import Source, name_list
from jaxbeh.data.wanted import Options
from jaxbeh.errors import DataError, ModelError, suggest
from jaxbeh.inference.checkpoints import saving_in
from jaxbeh.inference.compression import compressing
from jaxbeh.inference.methods import choose_method, engine_of
from jaxbeh.inference.progress import working
from jaxbeh.numerics.devices import describe
from jaxbeh.numerics.precision import PRECISIONS, scope
from jaxbeh.results import calls
from jaxbeh.results.fit import Fit


@checked
def fit(
    model: Model,
    data: Source,
    *,
    method: str | None = None,
    by: str | Sequence[str] | None = None,
    pool: bool = False,
    where: Mapping[str, Any] | None = None,
    rt_unit: str | None = None,
    names: Sequence[str] | None = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
    recode: Mapping[str, Mapping[Any, Any]] | None = None,
    negative_rt: Literal["signed", "missing", "early"] | None = None,
    seed: int = 0,
    chains: int | None = None,
    warmup: int | None = None,
    draws: int | None = None,
    precision: Literal["float64", "float32"] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    compress: bool = True,
) -> Any:
    """Fit a model to data, whatever JAX's own setting of precision. Returns a `Fit`.

    Parameters
    ----------
    model
        Such as `jb.RDM(...)`, `jb.SDT(...)`, `jb.Learning(...)` or `jb.Mixture(...)`.
    data
        A file, a folder or a list of files; or a table of pandas, polars or Arrow.
    method
        Without group effects, `"mle"` (the default) or `"nuts"`. With them, `"nuts"` (the default)
        or `"laplace"`. Signal detection is by `"nuts"` unless told otherwise, and also has
        `"moments"`. Learning has `"grid"` (its default) and `"em"`. A plain mixture is by `"em"`.
        `model.methods` lists those that suit a model, the default first.
    by
        A column, or several. Each group is fitted apart. So are the people of a column such as
        `participant`, if neither `by` nor the model names any.
    pool
        Fit such people's trials together, as if they were one person's.
    where
        Maps a column to the value, or list of values, of the rows to fit; or to `{"not": ...}`,
        with those of the rows to leave out.
    rt_unit
        `"s"` or `"ms"`. By default the median decides. Results are always in seconds.
    names, encoding, decimal, recode, negative_rt
        How to read the data, where that is not plain. `jb.read` describes them.
    seed
        The same seed gives the same draws, predictions and plots.
    chains, warmup, draws
        For NUTS: by default 4 chains, each with 400 iterations of warm-up and 1,000 draws. Unless
        `warmup` or `draws` is given, a run that fails its checks is repeated with more care.
    precision
        By default `"float64"`, or `"float32"` on a TPU.
    checkpoint
        For `"mle"` and `"nuts"`: a folder that keeps the work on the `by` groups as it ends. The
        same call then goes on from there.
    compress
        Whether a few weighted times may stand for a condition's many. Each fit checks that
        against all its trials, so `False` only makes it slower.

    Raises
    ------
    DataError, ModelError
        With the cause and the remedy. A group that fails to converge raises nothing: see the
        result's `converged` and `notes`.
    """
    require_model(model, seed)
    method = choose_method(model, method)
    if method != "nuts" and (chains, warmup, draws) != (None, None, None):
        raise ModelError(f"`chains`, `warmup` and `draws` go with method='nuts', not {method!r}.")
    if precision not in (None, *PRECISIONS):
        raise ModelError(f"`precision` cannot be {precision!r}. {suggest(precision, PRECISIONS)}")
    sampling = Sampling(4 if chains is None else chains, warmup, draws)
    if checkpoint and method not in ("mle", "nuts"):
        raise ModelError(f"`checkpoint` goes with 'mle' or 'nuts', not {method!r}.")
    reading = Options(where, rt_unit, names, encoding, decimal, recode, negative_rt)
    job = repr((model.to_plain(), pool)) if checkpoint else ""
    with scope(precision), saving_in(checkpoint, job), compressing(compress), working("Fitting"):
        request = Request(data, reading, name_list(by), method, seed, sampling, pool)
        result = _fit(model, request)
        computed = describe()
    options = {
        "pool": True if pool else None,
        "precision": precision,
        **vars(reading),
        "chains": chains,
        "warmup": warmup,
        "draws": draws,
        "compress": None if compress else False,
    }
    return result._with_call(**calls.record(data, options), computed=computed)


def fit_simulated(model: Model, data: Source, by: str, method: str | None, seed: int) -> Any:
    """Each group is one experiment that the model drew, in seconds, so nothing needs asking."""
    reading = Options(rt_unit="s" if model.response.columns().rt else None)
    method = choose_method(model, method)
    request = Request(data, reading, (by,), method, seed, pool=True, is_simulated=True)
    with scope(), saving_in(None, ""):
        return _fit(model, request)


def _fit(model: Model, request: Request) -> Fit:
    prepared = prepare(model, request)
    model = prepared.trials.model
    request = replace(request, by=prepared.by)
    groups = split(prepared.trials.frame, prepared.by)
    problems = model.problem_type().for_groups(prepared.trials, groups)
    estimates = engine_of(model, request.method)(problems, request)
    _require_some(estimates, groups)
    estimates = [with_ranges_checked(estimate) for estimate in estimates]
    return model.fit_type().of(request, prepared, estimates)


def _require_some(estimates: Sequence[Estimate], groups: Groups) -> None:
    """One group's failure is a note, but that of all of them is an error."""
    if any(estimate.is_fitted for estimate in estimates):
        return
    for estimate in estimates:
        if estimate.error:
            raise estimate.error
    raise DataError(" ".join(merged(groups, [estimate.notes for estimate in estimates])))
