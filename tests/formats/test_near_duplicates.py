import random
from contextlib import closing

import pytest

from armor_async.formats import QueryReader, Selection
from armor_async.formats.near_duplicates import NearDuplicates
from armor_async.query import Message, Query


def words(seed, count, alphabet="abcdefghijklmnopqrstuvwxyz", length=6):
    chance = random.Random(seed)
    return " ".join("".join(chance.choices(alphabet, k=length)) for _ in range(count))


TEMPLATE = words("template", 120)
UNSPACED = words("han", 1, "的一是不了人我在有他这中大来上国个到说们为子和你地出道也时年", 200)


def alike(first, second):
    with closing(NearDuplicates()) as index:
        one, other = (
            Query(name, tuple(Message(*turn) for turn in ([("user", turns)] if isinstance(turns, str) else turns)))
            for name, turns in (("first", first), ("second", second))
        )
        assert not index.repeats(one)
        return index.repeats(other)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (f"{TEMPLATE} a red fox", f"{TEMPLATE} two owls at night"),
        (f"{UNSPACED[:90]}猫{UNSPACED[90:]}", f"{UNSPACED[:90]}狗{UNSPACED[90:]}"),
        ("Hello  there", "hello there"),
        (
            [("user", TEMPLATE), ("assistant", words(1, 400)), ("user", "More.")],
            [("user", TEMPLATE), ("assistant", words(2, 400)), ("user", "Again.")],
        ),
    ],
)
def test_a_template_filled_in_again_is_a_near_duplicate(first, second):
    assert alike(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("What is 17 times 23?", "What is 17 times 24?"),
        ("Solve 5 + 3", "Solve 5 - 3"),
        ("Hi", "Hello"),
        (f"{TEMPLATE} {words(1, 60)}", f"{TEMPLATE} {words(2, 60)}"),
        ([("system", TEMPLATE), ("user", "Why?")], [("system", TEMPLATE), ("user", "Where is it?")]),
        ([("system", "Translate."), ("user", TEMPLATE)], [("system", "Sum up."), ("user", TEMPLATE)]),
    ],
)
def test_different_tasks_are_kept(first, second):
    assert not alike(first, second)


def test_shards_drop_the_same_rows_and_a_limit_counts_those_kept(save):
    prompts = [f"{TEMPLATE} {words(n, 3)}" if n % 2 else words(n, 30) for n in range(60)]
    path = save([{"id": str(n), "prompt": prompt} for n, prompt in enumerate(prompts)])
    readers = [QueryReader([path], Selection(drop_near_duplicates=True, limit=20, shard=(n, 3))) for n in range(3)]
    assert sorted(int(item.id) for reader in readers for item in reader) == [0, 1, *range(2, 38, 2)]
    assert sum(reader.dropped for reader in readers) == 17
