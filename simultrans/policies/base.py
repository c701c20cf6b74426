"""What every policy offers to the code that drives it."""

from collections.abc import Sequence

from simultrans.nmt.interface import Request, Translator
from simultrans.policies.machine import Action, Machine, Pacing


class Policy:
    """Chooses actions for a batch of machines. This one commits whenever it is asked."""

    family: str
    pacing: Pacing | None = None  # A learned policy keeps the pacing that it was trained under.
    simultaneous = True
    head_start = 0.0  # It writes nothing before it has read so many words.
    ending = ""  # If set, the translator is asked with this one, in place of its own.
    listens = False  # Whether it acts on what a recogniser says besides the words.
    lag: float | None = None  # The lag that it keeps to, if a machine may ask for another.

    @property
    def trained_ending(self) -> str:
        """The one that its own requests name, if any."""
        return ""

    def begin(self, translator: Translator, machines: Sequence[Machine]) -> None:
        """Called before the machines' first step."""

    def waits_unseen(self, machine: Machine) -> bool:
        """Whether to WAIT without looking, which spares the translator this state."""
        return False

    def request(self, machine: Machine) -> Request:
        return machine.request()

    def decide(self, machines: Sequence[Machine]) -> list[Action]:
        return [Action.COMMIT if self.commits(machine) else Action.WAIT for machine in machines]

    def commits(self, machine: Machine) -> bool:
        return True
