"""Ways to make a rubric, by name."""

from armor_async.errors import ConfigError
from armor_async.methods.armor import ARMOR
from armor_async.methods.armor_plus import ARMOR_PLUS
from armor_async.methods.chasing_tail import CHASING_TAIL
from armor_async.methods.direct import DIRECT
from armor_async.methods.evolution import Method
from armor_async.methods.guarded import GUARDED
from armor_async.methods.no_objective import NO_OBJECTIVE
from armor_async.methods.no_response import NO_RESPONSE
from armor_async.methods.rocketeval import ROCKETEVAL
from armor_async.methods.rrd import RRD
from armor_async.methods.rubrichub import RUBRICHUB
from armor_async.methods.tick import TICK

_ALL = (ARMOR_PLUS, ARMOR, GUARDED, DIRECT, TICK, ROCKETEVAL, CHASING_TAIL, RRD, RUBRICHUB, NO_RESPONSE, NO_OBJECTIVE)
METHODS = {method.name: method for method in _ALL}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise ConfigError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[name]
