"""The scheduler's view of the models: start as much work as keeps the lanes full, and the budget can finish."""

from armor_async.errors import Interrupted, Stop
from armor_async.models.pool import Models

_SHORT_QUEUE = 8
# Items kept active per call in flight. Those at the back wait unpaid, and show the end of the input early enough:
# about two of the longest evolutions ahead.
_LOOKAHEAD = 4.0
_SMOOTHING = 0.2
_MOST_BYTES_WAITING = 32 * 2**20


class Admission:
    def __init__(self, models: Models, calls_each: int) -> None:
        self._models = models
        self._calls_each = calls_each
        self._usual_in_flight = 0.0

    def admits(self, active: int) -> bool:
        state = self._models.state
        if state.stopped:
            raise state.stopped.again()
        if sum(lane.bytes_waiting for lane in self._models.lanes) > _MOST_BYTES_WAITING:
            return False
        lanes_want_more = all(lane.waiting < _SHORT_QUEUE for lane in self._models.lanes)
        wanted = lanes_want_more or active < _LOOKAHEAD * self._in_flight()
        return wanted and state.budget.affords_another(active, self._calls_each)

    def finishing(self, active: int) -> None:
        self._usual_in_flight += (self._in_flight() - self._usual_in_flight) * _SMOOTHING
        self._models.state.finishing = active <= 1.5 * _LOOKAHEAD * self._usual_in_flight

    def abort(self, error: BaseException) -> None:
        self._models.stop(error if isinstance(error, Stop) else Interrupted("Stopped. Run again to go on."))

    def _in_flight(self) -> int:
        return sum(lane.in_flight for lane in self._models.lanes)
