"""What tokens cost, in US dollars."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from math import isfinite
from typing import Any, NamedTuple

from armor_async.errors import ConfigError
from armor_async.models.providers.catalog import PROVIDERS
from armor_async.models.providers.spec import ModelSpec
from armor_async.usage import Usage

_MILLION = 1e6
_FLEX_SHARE = 0.5


class Rates(NamedTuple):
    """Dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float


@dataclass(frozen=True, slots=True)
class Price:
    rates: Rates
    # In rising order. A prompt longer than the threshold moves all of a call's tokens to these rates.
    long_context: tuple[tuple[int, Rates], ...] = ()

    def cost(self, usage: Usage, flex: bool) -> float:
        prompt, read, written, output, _ = usage
        input_rate, output_rate, read_rate, write_rate = self._rates_at(prompt)
        fresh = prompt - read - written if prompt > read + written else 0
        dollars = (fresh * input_rate + read * read_rate + written * write_rate + output * output_rate) / _MILLION
        return dollars * _FLEX_SHARE if flex else dollars

    def ceiling(self, input_tokens: int, max_tokens: int) -> float:
        """The most that such a call can cost on the standard tier."""
        input_rate, output_rate, read_rate, write_rate = self._rates_at(input_tokens)
        return (input_tokens * max(input_rate, read_rate, write_rate) + max_tokens * output_rate) / _MILLION

    def _rates_at(self, input_tokens: int) -> Rates:
        rates = self.rates
        for threshold, higher in self.long_context:
            if input_tokens > threshold:
                rates = higher
        return rates


def price_of(spec: ModelSpec, overrides: Mapping[str, str]) -> Price | None:
    """None if the price is unknown. Overrides are keyed by `provider:model` or by model."""
    for name in (spec.name, spec.model):
        if name in overrides:
            return _parse_override(name, overrides[name])
    if spec.provider == "local":
        return Price(Rates(0, 0, 0, 0))
    price_list = PROVIDERS[spec.provider].price_list
    return _listed_price(price_list, spec.model.removeprefix("models/")) if price_list else None


def _parse_override(name: str, text: str) -> Price:
    try:
        rates = [float(rate) for rate in text.split(",")]
    except ValueError:
        rates = []
    if not 2 <= len(rates) <= 4 or not all(isfinite(rate) and rate >= 0 for rate in rates):
        raise ConfigError(
            f"The price of {name} is {text!r}. Write in,out[,cache_read[,cache_write]] "
            "in dollars per million tokens, such as 0.25,1.5."
        )
    return Price(Rates(*(rates + rates[:1] * 2)[:4]))


@cache
def _listed_price(price_list: str, model: str) -> Price | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        _, listing = get_snapshot().find_provider_model(model, None, price_list, None)
    except LookupError:
        return None
    # Where the price depends on the hour, take the highest, so that a cost cap holds all night.
    now = datetime.now(UTC)
    prices = [_converted(listing.get_prices(now.replace(hour=hour))) for hour in range(24)]
    return max(filter(None, prices), key=lambda price: price.rates, default=None)


def _converted(listed: Any) -> Price | None:
    if listed.input_mtok is None or listed.output_mtok is None:
        return None
    columns = [listed.input_mtok, listed.output_mtok, listed.cache_read_mtok, listed.cache_write_mtok]
    columns = [listed.input_mtok if column is None else column for column in columns]

    def rates_at(tokens: int) -> Rates:
        return Rates(*(_rate_at(column, tokens) for column in columns))

    thresholds = sorted({tier.start for column in columns for tier in getattr(column, "tiers", ())})
    return Price(rates_at(0), tuple((threshold, rates_at(threshold + 1)) for threshold in thresholds))


def _rate_at(column: Any, tokens: int) -> float:
    """A column is a number, or a base rate with tiers."""
    reached = [tier.price for tier in getattr(column, "tiers", ()) if tokens > tier.start]
    return float(reached[-1] if reached else getattr(column, "base", column))
