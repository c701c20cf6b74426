"""One writer to a URI at a time. Stores have no locks, so the writer keeps changing one small
object, and a newcomer watches whether it changes. No two clocks are compared."""

import io
import itertools
import threading
import time
import uuid
from contextlib import suppress

from simultrans.cluster.remote import STORE_ERRORS, Remote
from simultrans.errors import UserError
from simultrans.progress import say

LEASE = ".writer"
BEAT_SECONDS = 2.0
_MISSED_BEATS = 10


class Lease:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._name = uuid.uuid4().hex.encode()
        self._beats = itertools.count()
        self._stop = threading.Event()
        if seen := remote.read(LEASE):
            say(f"Checking whether the last command on {remote.uri} is still running.")
            for _ in range(_MISSED_BEATS):
                time.sleep(BEAT_SECONDS)
                if not (now := remote.read(LEASE)):
                    break
                if now != seen:
                    raise self._taken()
        self._beat()
        time.sleep(BEAT_SECONDS / 4)  # Of two that start together, the later write stands.
        self.check()
        self._thread = threading.Thread(target=self._keep, daemon=True)
        self._thread.start()

    def _taken(self) -> UserError:
        return UserError(
            f"Another command is writing to {self._remote.uri}. Wait for it, or choose another "
            "--out."
        )

    def check(self) -> None:
        """It can be lost, by a writer that was cut off from the store for a long while."""
        if not self._remote.read(LEASE).startswith(self._name):
            raise self._taken()

    def _beat(self) -> None:
        self._remote.put(io.BytesIO(b"%s %d\n" % (self._name, next(self._beats))), LEASE)

    def _keep(self) -> None:
        while not self._stop.wait(BEAT_SECONDS):
            with suppress(*STORE_ERRORS, UserError):
                self.check()
                self._beat()

    def release(self) -> None:
        self._stop.set()
        self._thread.join()
        with suppress(*STORE_ERRORS, UserError):
            self.check()
            self._remote.delete(LEASE)
