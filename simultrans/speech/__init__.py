"""Speech in: audio becomes a recogniser's guesses, which a live stream takes like any others."""

from simultrans.errors import require_extra

require_extra("speech", "Speech", "av", "silero_vad")
