"""Latency metrics, as SimulEval 1.1.4 and OmniSTEval 0.1.10 define them for text.

`delays[t]` is the number of source words that had been read when target word t was written.
"""

from collections.abc import Sequence

LATENCY_METRICS = ("AL", "LAAL", "AP", "DAL", "ATD", "YAAL")


def average_lagging(delays: Sequence[float], source_length: float, target_length: int) -> float:
    """Mean lag behind an even writer, up to the first word that saw the whole source."""
    if delays[0] > source_length:
        return delays[0]
    count = next((t for t, delay in enumerate(delays, 1) if delay >= source_length), len(delays))
    return _mean_lag(delays[:count], source_length / target_length)


def _mean_lag(delays: Sequence[float], pace: float) -> float:
    return sum(delays) / len(delays) - pace * (len(delays) - 1) / 2


def laal(delays: Sequence[float], source_length: float, reference_length: int) -> float:
    """Length-adaptive average lagging: writing too much earns no credit."""
    return average_lagging(delays, source_length, max(len(delays), reference_length))


def dal(delays: Sequence[float], source_length: float) -> float:
    """Differentiable average lagging: writing takes time, so lag is never won back."""
    pace = source_length / len(delays)
    total = 0.0
    worst = delays[0]
    for t, delay in enumerate(delays):
        worst = max(worst, delay - t * pace)
        total += worst
    return total / len(delays)


def atd(delays: Sequence[float]) -> float:
    """Average token delay: from the end of a source word to the end of its target word."""
    total = clock = 0.0
    previous_delay = surplus = 0.0
    for t, delay in enumerate(delays):
        if delay != previous_delay:
            # Target words beyond the source read so far push the later ones' partners back.
            surplus = max(0, t - previous_delay)
            previous_delay = delay
        clock = max(clock, delay) + 1
        total += clock - min(t + 1 - surplus, delay)
    return total / len(delays)


def yaal(delays: Sequence[float], source_length: float, reference_length: int) -> float | None:
    """Like LAAL, over only the words written before the source ended."""
    early = [delay for delay in delays if delay < source_length]
    return _mean_lag(early, source_length / max(len(delays), reference_length)) if early else None


def idle_steps(delays: Sequence[float], source_length: float) -> float:
    """The thesis's WAIT count: words read with nothing written since the word before."""
    busy = {delay for delay in delays if delay < source_length}
    return max(source_length - 1 - len(busy), 0)


def sentence_latency(
    delays: Sequence[float], source_length: float, reference_length: int
) -> dict[str, float | None]:
    """Every metric, None where it is undefined."""
    if not delays or not source_length:
        return dict.fromkeys(LATENCY_METRICS)
    lengths = (source_length, reference_length)
    return {
        "AL": average_lagging(delays, *lengths) if reference_length else None,
        "LAAL": laal(delays, *lengths),
        "AP": sum(delays) / (source_length * reference_length) if reference_length else None,
        "DAL": dal(delays, source_length),
        "ATD": atd(delays),
        "YAAL": yaal(delays, *lengths),
    }
