"""A race and its estimation, in the words of a methods section."""

import math
from collections.abc import Sequence
from typing import Any

from jaxbeh.design.links import IDENTITY
from jaxbeh.errors import listing, quote
from jaxbeh.race.model import Race
from jaxbeh.results import methods


def describe(model: Race, method: str, labels: Sequence[Any]) -> tuple[list[str], list[str]]:
    racers = "the correct and the wrong response" if model.correct else f"{len(labels)} responses"
    free = [p.formula for p in model.parameters if p.fixed is None]
    varied = (p for p in model.parameters if p.formula.variables or p.formula.groups)
    scales = [p.name if p.link == IDENTITY else f"{p.link.name} {p.name}" for p in varied]
    said = [
        f"Choices and response times were modelled with {model.family.words.format(racers)}. The "
        "response time adds a non-decision time, ndt.",
        *on_bounds(model, labels),
        *methods.on_formulas(free, f"to {listing(scales, quoted=False)}"),
        *_on_match(model),
        *methods.on_people(
            model.subject, [x for x in model.personal if x not in model.fixed], model.correlate
        ),
        *methods.on_fixed(model.fixed, ["contaminant"]),
        *[f"The non-decision time was bounded at {model.max_ndt} s."] * bool(model.max_ndt),
        *_on_observation(model),
        *methods.on_strays(
            model.contaminant,
            "with a random choice and a half-Cauchy time scaled by the median response time",
        ),
    ]
    return said, [methods.ESTIMATION[method]]


def _on_match(model: Race) -> list[str]:
    _, match = model.own_variables
    if match not in model.variables:
        return []
    return [f"Here, {match} marks the accumulator of the correct response."]


def on_bounds(model: Race, labels: Sequence[Any]) -> list[str]:
    goal = "the correct response's bound" if model.stimulus else "it"
    said = f"The upper bound is {quote(labels[1])}, and a positive drift points to {goal}."
    return [said] * (model.family.two_bounds and not model.correct)


def _on_observation(model: Race) -> list[str]:
    said = []
    if model.nogo is not None:
        said.append(f"The response {quote(model.nogo)} was never observed, as in a go/no-go task.")
    if model.deadline is not None:
        when = "their deadline" if isinstance(model.deadline, str) else f"{model.deadline:g} s"
        said.append(f"Trials with no response by {when} were treated as censored.")
    if model.rt_bounds:
        said.append("Times known only between two bounds were treated as interval-censored.")
    if model.truncation:
        low, high = model.truncation
        span = f"from {low:g} to {high:g} s" if high < math.inf else f"over {low:g} s"
        said.append(f"The likelihood was truncated to times {span}.")
    return said + ["Only the options on offer in a trial raced."] * bool(model.offered)
