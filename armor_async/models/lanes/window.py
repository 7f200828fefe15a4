"""How many calls a server can hold without timing any out. No clock and no I/O."""

from math import exp, inf

# A call should take at most this share of its deadline, queueing inside the server included.
_SHARE_OF_TIMEOUT = 1 / 3


class Window:
    """By Little's law, the server's recent throughput times the latency that we can afford."""

    def __init__(self, start: int, most: int, timeout: float) -> None:
        self.size = self._start = min(start, most)
        self._floor = float(self._start)
        self._most = most
        self._affordable = timeout * _SHARE_OF_TIMEOUT
        self._replies = 0.0
        self._seconds = 0.0
        self._last_reply = -inf
        self._cut_at = -inf

    def on_reply(self, sent_at: float, now: float) -> None:
        busy = now - max(sent_at, self._last_reply)
        fade = exp(-busy / self._affordable)
        self._replies = self._replies * fade + 1
        self._seconds = self._seconds * fade + busy
        self._last_reply = now
        if now - sent_at < self._affordable / 2:
            self._floor = min(self._floor + 1, self._start)
        self._resize()

    def on_timeout(self, sent_at: float, now: float, in_flight: int) -> None:
        if sent_at > self._cut_at:  # the calls of one overload time out together, and count once
            self._cut_at = now
            self._floor = max(1.0, min(self._floor, in_flight) / 2)
            self._resize()

    def _resize(self) -> None:
        served = self._replies / self._seconds * self._affordable if self._seconds else 0
        self.size = int(min(self._most, max(self._floor, served)))
