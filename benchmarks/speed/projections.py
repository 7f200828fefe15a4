"""Hours and dollars at each quota tier, projected from a simulated run's calls and tokens."""

from math import ceil, inf
from typing import NamedTuple

from benchmarks.speed.harness import FLASH_LITE, LUNA, Bench, table

ROWS = 2000
SIZES = (2_000, 100_000)
_DAY, _MONTH = 24, 30 * 24


class Tier(NamedTuple):
    name: str
    rpm: float = inf
    tpm: float = inf
    daily_requests: float = inf
    ten_minute_dollars: float = inf
    monthly_dollars: float = inf
    free: bool = False


class Need(NamedTuple):
    """Of one model. `tokens` are those that its provider counts against the quota."""

    calls: float
    tokens: float
    dollars: float

    def times(self, factor: float) -> "Need":
        return Need(*(amount * factor for amount in self))


BUILD = Tier("Build", 5_000, 2e6, monthly_dollars=500)
LAUNCH = Tier("Launch", 10_000, 10e6, monthly_dollars=5_000)
GROW = Tier("Grow", 30_000, 180e6, monthly_dollars=200_000)
FREE = Tier("free", 15, 250e3, daily_requests=500, free=True)
TIER_1 = Tier("Tier 1", 4_000, 4e6, daily_requests=150_000, ten_minute_dollars=10, monthly_dollars=250)
# Google publishes only the spend limits of these two.
TIER_2 = Tier("Tier 2", ten_minute_dollars=50, monthly_dollars=2_000)
TIER_3 = Tier("Tier 3", ten_minute_dollars=200, monthly_dollars=20_000)

_DEFAULT_PAIRS = ((FREE, BUILD), (TIER_1, BUILD), (TIER_2, BUILD), (TIER_2, LAUNCH), (TIER_3, LAUNCH), (TIER_3, GROW))
_LABELS = {FLASH_LITE: "Gemini", LUNA: "OpenAI"}


def hours(need: Need, tier: Tier) -> tuple[float, str]:
    """And the limit that sets them. The job starts as a day and a month do, and uses all of its quota."""
    dollars = 0 if tier.free else need.dollars
    working, pace = max(
        (need.calls / tier.rpm / 60, "RPM"),
        (need.tokens / tier.tpm / 60, "TPM"),
        (dollars / tier.ten_minute_dollars / 6, "10-minute spend"),
    )
    total, limit = working, pace
    for name, period, allowances in (
        ("daily requests", _DAY, need.calls / tier.daily_requests),
        ("monthly spend", _MONTH, dollars / tier.monthly_dollars),
    ):
        if allowances > 1:
            # The job waits out every period but the last, where it does what is left at the pace found so far.
            waited = ceil(allowances) - 1
            total, limit = max((total, limit), (waited * period + total * (1 - waited / allowances), name))
    return total, limit


def _needs(bench: Bench, rows: int, *flags: str) -> dict[str, Need]:
    """For one query, by model."""
    with bench.simulator(latency=0.05) as sim, bench.armor_run(sim, bench.sample(rows), *flags):
        return {
            model: Need(used["billed_calls"], used["quota_tokens"], used["dollars"]).times(1 / rows)
            for model, used in sim.stats()["models"].items()
        }


def _row(needs: dict[str, Need], tiers: dict[str, Tier], suffix: str = "") -> list[str]:
    """The models work side by side, so the slower one sets the time."""
    cells = [" + ".join(f"{_LABELS[model]} {tier.name}" for model, tier in tiers.items()) + suffix]
    for size in SIZES:
        taken, limit, model = max((*hours(needs[model].times(size), tier), model) for model, tier in tiers.items())
        dollars = sum(needs[model].dollars * size for model, tier in tiers.items() if not tier.free)
        shown = f"{taken:,.2f}" if taken < 2 * _DAY else f"{taken:,.0f} ({taken / _DAY:,.0f} days)"
        cells += [shown, f"{_LABELS[model]} {limit}", f"{dollars:,.0f}"]
    return cells


def report(bench: Bench) -> str:
    rows = bench.rows or ROWS
    both, alone = _needs(bench, rows), _needs(bench, rows, f"--model=openai:{LUNA}")
    lines = [_row(both, {FLASH_LITE: gemini, LUNA: openai}) for gemini, openai in _DEFAULT_PAIRS]
    lines += [_row(alone, {LUNA: tier}, ", every role") for tier in (BUILD, LAUNCH, GROW)]
    header = ["Tiers", *(name for size in SIZES for name in (f"Hours for {size:,}", "Bound by", "Dollars"))]
    basis = {
        f"`{FLASH_LITE}` as generator": both[FLASH_LITE],
        f"`{LUNA}` as verifier": both[LUNA],
        f"`{LUNA}` in every role": alone[LUNA],
    }
    measured = table(
        f"Simulated: what one query needs, as the mean of {rows:,}.",
        ("Model", "Calls", "Tokens against the quota", "Cents"),
        [(name, f"{n.calls:.1f}", f"{n.tokens:,.0f}", f"{n.dollars * 100:.2f}") for name, n in basis.items()],
    )
    return f"{measured}\n\n{table('Projections from those figures, at standard prices. Not measured.', header, lines)}"
