"""How the check of a seed can end."""

from enum import Enum, auto


class Outcome(Enum):
    AGREE = auto()
    NOISE = auto()
    PEERS_DISAGREE = auto()
    PEER_CRASH = auto()
    FAULT = auto()
    CRASH = auto()
    BROKEN = auto()

    @property
    def label(self) -> str:
        return {
            Outcome.AGREE: "agree",
            Outcome.NOISE: "within rounding noise",
            Outcome.PEERS_DISAGREE: "where onnx.reference sides with ortlite",
            Outcome.PEER_CRASH: "crashed or timed out outside ortlite",
            Outcome.FAULT: "DIFFER",
            Outcome.CRASH: "CRASHED OR TIMED OUT",
            Outcome.BROKEN: "BROKE THE CHECK",
        }[self]

    @property
    def fails(self) -> bool:
        return self in (Outcome.FAULT, Outcome.CRASH, Outcome.BROKEN)
