"""Other tools' names for parameters: ours for the same thing, or advice where we have none."""

_NO_SPREAD = "{} does not vary between trials in this model. Leave it out."
_SHARED = {
    **dict.fromkeys(("t", "t0", "ter", "Ter", "tau"), "ndt"),
    **dict.fromkeys(("drift", "delta"), "v"),
    **dict.fromkeys(("st", "st0", "ster", "sndt"), _NO_SPREAD.format("The non-decision time")),
}
_SPREAD_OF_DRIFT = ("sv", "sd_v", "eta")
_SPREAD_OF_START = ("sz", "SZ", "szr", "sw")
_UNIT_NOISE = {"s": "The noise within a trial is 1, which sets the scale. Leave it out."}
_RACES = _SHARED | dict.fromkeys(("B", "b"), "k") | dict.fromkeys(_SPREAD_OF_START, "A")

RDM = {
    **_RACES,
    **_UNIT_NOISE,
    **dict.fromkeys(_SPREAD_OF_DRIFT, _NO_SPREAD.format("The drift") + " jb.LBA has an sv."),
}
LBA = _RACES | dict.fromkeys((*_SPREAD_OF_DRIFT, "s"), "sv")
WIENER = {
    **_SHARED,
    **_UNIT_NOISE,
    **dict.fromkeys(("B", "b", "k", "alpha", "boundary"), "a"),
    **dict.fromkeys(("w", "zr", "Z", "beta", "bias"), "z"),
    **dict.fromkeys(_SPREAD_OF_DRIFT, "sv"),
    **dict.fromkeys(_SPREAD_OF_START, _NO_SPREAD.format("The starting point")),
}
