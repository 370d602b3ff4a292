"""The declaration of a model whose likelihood is the user's own."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from jaxbeh.core.likelihood import Likelihood
from jaxbeh.core.model import Model
from jaxbeh.errors import ModelError, listing

if TYPE_CHECKING:
    from jaxbeh.core.trials import Trials


class Custom(Model):
    """A model from a `jb.Likelihood`.

    Parameters
    ----------
    likelihood
        The density of one trial, and its parameters.
    *formulas, **options
        Those of every model, and those of the likelihood's kind of response.
    """

    may_change = True

    def __init__(self, likelihood: Likelihood, *formulas: str, **options: Any) -> None:
        if not isinstance(likelihood, Likelihood):
            raise ModelError(f"The first argument must be a jb.Likelihood, not {type(likelihood)}.")
        arguments = [*likelihood.outcomes, *likelihood.inputs, *likelihood.parameters]
        unfit = [name for name in arguments if not str(name).isidentifier()]
        if unfit:
            raise ModelError(
                f"{listing(unfit)} cannot name a function's argument. Use a plain word, and give "
                "a column's own name in `columns`."
            )
        _require_takes("log_prob", likelihood.log_prob, arguments)
        if likelihood.plausible:
            usual_sizes = [] if likelihood.response == "numbers" else ["usual_time"]
            _require_takes(
                "plausible", likelihood.plausible, [*usual_sizes, *likelihood.parameters]
            )
        self.likelihood = likelihood
        super().__init__(*formulas, **options)

    def check_likelihood(self, trials: "Trials") -> None:
        trials.probe_likelihood()

    def to_plain(self) -> dict[str, Any]:
        return super().to_plain() | {"likelihood": self.likelihood.to_plain()}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any], *first: Likelihood) -> Self:
        """`first` is the likelihood, if the user has it."""
        options = dict(plain)
        saved = options.pop("likelihood")
        likelihood = first[0] if first else Likelihood.from_plain(saved)
        if first and likelihood.to_plain() != saved:
            raise ModelError(f"This is not the likelihood that was fitted, which was {saved}.")
        return super().from_plain(options, likelihood)


def _require_takes(name: str, function: Callable[..., Any], arguments: Sequence[str]) -> None:
    try:
        inspect.signature(function, follow_wrapped=False).bind(**dict.fromkeys(arguments))
    except TypeError as error:
        raise ModelError(
            f"`{name}` must take {listing(arguments, most=len(arguments))} by name: {error}."
        ) from error
    except ValueError:  # A compiled function may not say what it takes.
        pass
