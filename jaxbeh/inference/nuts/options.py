"""What a user asks of the sampler."""

from dataclasses import dataclass

from jaxbeh.errors import ModelError, require_whole

MOST_CHAINS, MOST_ITERATIONS = 64, 1_000_000


@dataclass(frozen=True)
class Sampling:
    """Where neither `warmup` nor `draws` is given, a run that fails is repeated with more care."""

    chains: int = 4
    warmup: int | None = None
    draws: int | None = None

    def __post_init__(self) -> None:
        limits = {"chains": (1, MOST_CHAINS), "warmup": (20, MOST_ITERATIONS)}
        for name, (least, most) in (limits | {"draws": (8, MOST_ITERATIONS)}).items():
            value = getattr(self, name)
            if value is not None:
                require_whole(name, value, least=least)
                if value > most:
                    raise ModelError(f"`{name}` is {value:,}, and the limit is {most:,}.")
