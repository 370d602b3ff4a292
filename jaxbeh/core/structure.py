"""A model's formulas and group effects on one design. This is where group effects are added."""

from jaxbeh.arguments import names
from jaxbeh.core.model import Model
from jaxbeh.data.groups import split
from jaxbeh.design.effects import Factor
from jaxbeh.design.rows import Design
from jaxbeh.design.shorthand import by_person
from jaxbeh.design.structure import Structure, group_factors


def structure_of(model: Model, design: Design) -> Structure:
    factors = factors_of(model, design) if model.groupings else []
    parameters = {parameter.name: parameter for parameter in model.parameters}
    people = factors[0].levels.by if factors else ()
    return Structure(parameters, factors, design, model.fixed, people)


def factors_of(model: Model, design: Design) -> list[Factor]:
    """What the effects vary by, with the people first."""
    rows = design.by_row(names([*model.variables, *model.groupings]))
    if not model.subject:
        factors = group_factors(model.formulas, rows)
        return sorted(factors, key=lambda factor: factor.name != ":".join(model.people))
    people = Factor(":".join(model.subject), split(rows, model.subject))
    if not model.varies_by_condition:
        personal = model.personal if len(people.levels) > 1 else ()
        return group_factors(model.formulas, rows, people, personal)
    formulas = by_person(model.formulas, model.personal, rows, model.subject, model.correlate)
    return group_factors(formulas, rows, people)
