"""HealthBench's rule: an example's score may be negative, and only the mean over examples is clipped."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from armor_async.formats.rubrics import Tags
from armor_async.grading import Score
from armor_async.rubric import Criterion, signed_score

OVERALL = "overall"
_AXIS = "axis:"


def example_scores(score: Score, tags: Tags) -> dict[str, float]:
    """Overall and for each axis. One with no positive points has no score."""
    parts: defaultdict[str, list[tuple[Criterion, float]]] = defaultdict(list)
    for verdict, names in zip(score.verdicts, tags.criteria, strict=True):
        for name in (OVERALL, *(name for name in names if name.startswith(_AXIS))):
            parts[name].append((Criterion(verdict.criterion, verdict.weight), verdict.met))
    return {
        name: signed_score([criterion for criterion, _ in part], [met for _, met in part])
        for name, part in parts.items()
        if any(criterion.weight > 0 for criterion, _ in part)
    }


class Totals:
    """An example's overall score also counts toward each of its own tags, such as its theme."""

    def __init__(self) -> None:
        self._examples: Counter[str] = Counter()
        self._sums: defaultdict[str, float] = defaultdict(float)
        self._clipped_sums: defaultdict[str, float] = defaultdict(float)

    def add(self, scores: Mapping[str, float], example_tags: Sequence[str]) -> None:
        themes = dict.fromkeys(example_tags, scores[OVERALL]) if OVERALL in scores else {}
        for name, value in {**themes, **scores}.items():
            self._examples[name] += 1
            self._sums[name] += value
            self._clipped_sums[name] += max(0.0, value)

    def summary(self) -> dict[str, dict[str, float]]:
        """`clipped_first` clips each example before the mean, as the RubricArmor paper does."""
        return {
            name: {
                "score": max(0.0, self._sums[name] / count),
                "clipped_first": self._clipped_sums[name] / count,
                "examples": count,
            }
            for name, count in sorted(self._examples.items(), key=lambda entry: (entry[0] != OVERALL, entry[0]))
        }
