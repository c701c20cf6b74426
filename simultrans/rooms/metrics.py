"""A server's Prometheus metrics. They name no room."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_DELAYS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.rooms = Gauge("simultrans_rooms", "Open rooms", registry=own)
        self.listeners = Gauge("simultrans_listeners", "Connected listeners", registry=own)
        self.behind = Gauge(
            "simultrans_behind_seconds", "How far the slowest room is behind", registry=own
        )
        self.words = Counter("simultrans_words", "Words committed", ["language"], registry=own)
        self.refusals = Counter("simultrans_refusals", "Refusals", ["code"], registry=own)
        self.delay = Histogram(
            "simultrans_delay_seconds",
            "From an input's arrival to the words that it let be committed",
            buckets=_DELAYS,
            registry=own,
        )
