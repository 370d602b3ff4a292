"""What any declaration must satisfy, before there are data."""

from typing import TYPE_CHECKING

from jaxbeh.arguments import fold_name
from jaxbeh.design import priors, variables
from jaxbeh.design.declaration import CORRELATE, instead, one_of
from jaxbeh.design.parameter import LinkedParameter, Parameter
from jaxbeh.errors import ModelError

if TYPE_CHECKING:
    from jaxbeh.core.model import Model

_SPREADS = ("sd", "cor(", "partial_cor(")


def check(model: "Model") -> None:
    _check_correlation(model)
    _check_links(model)
    model.response.check(model)
    if model.dynamics:
        model.dynamics.check(model)
    _check_variables(model)
    _check_names(model)
    for name, prior in model.priors.items():
        if prior is not priors.CONTAMINANT:
            priors.to_plain(name, prior)
    for parameter in model.parameters:
        _check_fixed(parameter, model.declared[parameter.name])
    model.check_values(model.fixed)


def _check_correlation(model: "Model") -> None:
    one_of("correlate", model.correlate, CORRELATE)
    if model.correlate != "within" and not model.subject:
        raise ModelError("`correlate` goes with `subject`. In a formula, write (1 |p| subject).")


def _check_links(model: "Model") -> None:
    for name, link in model.links.items():
        if name not in model.declared:
            advice = instead(name, model.declared, model.likelihood.aliases)
            raise ModelError(f"The model has no {name!r} to give a link. {advice}")
        if name in model.response.links or name in model.response.parameters:
            raise ModelError(f"The link of {name} is set by the model's other options.")
        own = model.declared[name].range
        if link.floor >= own.ceiling or link.ceiling <= own.floor:
            raise ModelError(f"The link of {name} allows none of the values that it can take.")


def _check_variables(model: "Model") -> None:
    outcomes = {fold_name(name) for name in model.response.outcomes}
    for formula in model.formulas:
        for name in (*variables.predictors([formula]), *variables.groupings([formula], ())):
            if name not in model.response.own_variables and fold_name(name) in outcomes:
                raise ModelError(
                    f"'{formula}' uses {name!r}, which is what the model explains."
                    + model.response.advice_on_outcomes
                )
    for name in model.subject:
        if fold_name(name) in outcomes:
            raise ModelError(f"`subject` cannot be {name!r}, which is what the model explains.")


def _check_names(model: "Model") -> None:
    """Coefficients and SDs are known only once there are data, so this goes by their prefixes."""
    prefixes = (*(f"{name}_" for name in model.declared), *model.other_rows)
    if model.groupings:
        prefixes += _SPREADS
    for name in (*model.fixed, *model.priors):
        if name not in model.declared and not name.startswith(prefixes):
            advice = instead(name, model.declared, model.likelihood.aliases)
            raise ModelError(f"The model has no {name!r}. {advice}")


def _check_fixed(parameter: LinkedParameter, declared: Parameter) -> None:
    value = parameter.fixed
    if value is None:
        return
    floor = max(parameter.link.floor, declared.range.floor)
    ceiling = min(parameter.link.ceiling, declared.range.ceiling)
    may_be_floor = declared.may_be_zero and floor == 0
    if floor < value < ceiling or (may_be_floor and value == 0):
        return
    limits = f"{'at least' if may_be_floor else 'above'} {floor:g}"
    if ceiling < float("inf"):
        limits += f" and under {ceiling:g}"
    raise ModelError(f"{parameter.name} cannot be {value:g}. It must be {limits}.")
