"""A model's formulas and group effects on one design. This is where group effects are added."""

from collections.abc import Collection

import pandas as pd

from jaxbeh.arguments import names
from jaxbeh.core.model import Model
from jaxbeh.data.groups import split
from jaxbeh.design.effects import Factor
from jaxbeh.design.formula import Formula, spelled
from jaxbeh.design.rows import Design
from jaxbeh.design.shorthand import by_person, id_column
from jaxbeh.design.structure import Structure, group_factors
from jaxbeh.errors import ModelError


def structure_of(model: Model, design: Design, personal: Collection[str]) -> Structure:
    factors = factors_of(model, design, personal) if model.groupings else []
    for factor in factors:
        factor.share(model.leaders)
    parameters = {parameter.name: parameter for parameter in model.parameters}
    people = factors[0].levels.by if factors else ()
    structure = Structure(parameters, factors, design, model.fixed, people, model.tied)
    require_ties_within_people(model, structure)
    return structure


def factors_of(model: Model, design: Design, personal: Collection[str]) -> list[Factor]:
    """What the effects vary by, with the people first. `subject` varies those `personal`."""
    rows = design.by_row(names([*model.variables, *model.groupings]))
    if not model.subject:
        factors = group_factors(model.formulas, rows)
        return sorted(factors, key=lambda factor: factor.name != ":".join(model.people))
    people = Factor(":".join(model.subject), split(rows, model.subject))
    return group_factors(with_people(model, rows, personal), rows, people)


def with_people(
    model: Model, rows: pd.DataFrame, personal: Collection[str], *, keeps_intercept: bool = False
) -> list[Formula]:
    """The model's formulas, with the terms that its `subject` stands for."""
    proportional = [parameter.name for parameter in model.parameters if parameter.can_leave_range]
    formulas = by_person(
        model.formulas,
        personal,
        rows,
        model.subject,
        model.correlate,
        proportional,
        keeps_intercept=keeps_intercept,
    )
    ids = id_column(rows, model.subject)
    is_varied = any(ids in term.by for formula in formulas for term in formula.groups)
    if not is_varied and any(formula.common_to for formula in formulas):
        raise ModelError(
            "The formulas let nothing vary by person. To pool the people, give subject=None and "
            "pool=True."
        )
    return formulas


def require_ties_within_people(model: Model, structure: Structure) -> None:
    """Refuse a tie between coefficients that `subject` would let differ within each person."""
    if not (structure.factors and model.subject and model.tied):
        return
    ties = {name: other for name, other in model.tied.items() if name not in model.leaders}
    in_ties = {*ties, *ties.values()}
    people = structure.factors[0]
    ids = id_column(structure.frame, model.subject)
    first_row_of_person = people.levels.first[people.levels.codes]
    for name, block in structure.blocks.items():
        formula = block.parameter.formula
        effects = [effect for effect in people.effects if effect.parameter == name]
        if not effects or formula.says_what_varies(model.subject, ids):
            continue
        has_slopes = any(effect.values is not None for effect in effects)
        cells = structure.cells_of_rows(block)
        for i, coefficient in enumerate(block.names):
            if coefficient not in in_ties:
                continue
            column = block.matrix.values[cells, i]
            is_within_people = (column != column[first_row_of_person]).any()
            if (has_slopes and is_within_people) or block.matrix.terms[i] == "Intercept":
                by = ":".join(map(spelled, model.subject))
                raise ModelError(
                    f"`subject` would give each person their own {coefficient}, which would undo "
                    f"its tie. Say in the formula what varies by person, as in '{formula} + "
                    f"(1 | {by})'. The tie then holds for the population's coefficients."
                )
