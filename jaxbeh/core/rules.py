"""What any declaration must satisfy, before there are data."""

from typing import TYPE_CHECKING

from jaxbeh.arguments import fold_name
from jaxbeh.design import priors, ties, variables
from jaxbeh.design.declaration import CORRELATE, instead, one_of
from jaxbeh.design.formula import spelled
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
    _check_terms_without_effects(model)
    _check_names(model)
    _check_ties(model)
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
        allowed = model.declared[name].range
        if link.floor >= allowed.ceiling or link.ceiling <= allowed.floor:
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


def _check_terms_without_effects(model: "Model") -> None:
    """A slip in `(0 | id)` would leave the effects by person in."""
    for formula in model.formulas:
        for by in formula.common_to:
            if model.subject and set(by) != set(model.subject):
                raise ModelError(
                    f"In '{formula}', 0 before the bar takes away the effects that `subject` "
                    f"gives. Write (0 | {':'.join(map(spelled, model.subject))})."
                )


def _check_names(model: "Model") -> None:
    """Coefficients and SDs are known only once there are data, so this goes by their prefixes."""
    prefixes = (*(f"{name}_" for name in model.declared), *model.other_rows)
    if model.groupings:
        prefixes += _SPREADS
    for name in (*model.fixed, *model.priors, *model.tied, *model.tied.values()):
        if name not in model.declared and not name.startswith(prefixes):
            advice = instead(name, model.declared, model.likelihood.aliases)
            raise ModelError(f"The model has no {name!r}. {advice}")


def _check_ties(model: "Model") -> None:
    parameters = {parameter.name: parameter for parameter in model.parameters}
    first_constants: dict[str, LinkedParameter] = {}
    for name in dict.fromkeys([*model.tied, *model.tied.values()]):
        if name in model.fixed:
            raise ModelError(
                f"{name} is fixed at {model.fixed[name]:g}, so it cannot be in a tie. To hold "
                "something at that value, put it in `fixed` too."
            )
        if name in model.tied and name in model.priors:
            raise ModelError(
                f"{name} is tied, so it cannot have a prior. Put the prior on "
                f"{ties.root(name, model.tied)}."
            )
        if name not in parameters:
            continue
        parameter = parameters[name]
        if parameter.formula.variables:
            raise ModelError(
                f"{name} follows '{parameter.formula}', so it has no one value to tie. Tie its "
                f"coefficients, whose names begin with {name}_."
            )
        first = first_constants.setdefault(ties.root(name, model.tied), parameter)
        if first.link != parameter.link:
            raise ModelError(
                f"{first.name} and {name} cannot be tied, since that would equate "
                f"{first.link.applied_to(first.name)} with {parameter.link.applied_to(name)}. Give "
                "them the same link, with `links`."
            )
    for name, leader in model.leaders.items():
        _check_follower(model, parameters[name], parameters[leader])


def _check_follower(model: "Model", follower: LinkedParameter, leader: LinkedParameter) -> None:
    """A parameter that is tied to another has all of that one's group effects, and no others."""
    if follower.formula.groups:
        raise ModelError(
            f"{follower.name} always equals {leader.name}, so it cannot follow "
            f"'{follower.formula}'. Give those effects to {leader.name}, and both will have them."
        )
    used = {*variables.predictors([leader.formula]), *variables.groupings([leader.formula], ())}
    differs_by_option = not used.isdisjoint(model.response.own_variables)
    if differs_by_option and not model.declared[follower.name].per_option:
        raise ModelError(
            f"A trial has one {follower.name}, so it cannot be tied to '{leader.formula}'."
        )


def _check_fixed(parameter: LinkedParameter, declared: Parameter) -> None:
    value = parameter.fixed
    if value is None:
        return
    floor = parameter.range.floor
    ceiling = parameter.range.ceiling
    may_be_floor = declared.may_be_zero and floor == 0
    if floor < value < ceiling or (may_be_floor and value == 0):
        return
    limits = f"{'at least' if may_be_floor else 'above'} {floor:g}"
    if ceiling < float("inf"):
        limits += f" and under {ceiling:g}"
    raise ModelError(f"{parameter.name} cannot be {value:g}. It must be {limits}.")
