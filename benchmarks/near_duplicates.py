"""Time and peak memory of --drop-near-duplicates: python -m benchmarks.near_duplicates QUERIES.jsonl [ROWS]

Four rows in five are one of the file's queries with its words shuffled. The fifth fills in one of 20 templates.
"""

import random
import resource
import sys
import time
from collections import Counter
from contextlib import closing

from armor_async.formats import QueryReader
from armor_async.formats.near_duplicates import NearDuplicates
from armor_async.query import Message, Query


def main(source: str, rows: int) -> None:
    queries = [item for item in QueryReader([source]) if isinstance(item, Query)]
    texts = [" ".join(m.content for m in query.messages if m.role == "user").split() for query in queries]
    # Shuffling makes a new query only of text that has spaces between its words.
    texts = [words[:200] for words in texts if len(set(words)) >= 20 and max(map(len, words)) < 30]
    templates = [words for words in texts if len(set(words)) >= 100][:20]
    chance, seconds, dropped, size = random.Random(0), 0.0, Counter[bool](), 0
    with closing(NearDuplicates()) as index:
        for number in range(rows):
            words, templated = chance.choice(texts), number % 5 == 0
            words = (
                chance.choice(templates) + chance.sample(words, 8) if templated else chance.sample(words, len(words))
            )
            query = Query(str(number), (Message("user", " ".join(words)),))
            size += len(query.messages[0].content)
            began = time.process_time()
            dropped[templated] += index.repeats(query)
            seconds += time.process_time() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{rows:,} rows of {size / rows:,.0f} characters: {seconds:.1f} s of CPU, {peak:.0f} MB peak")
    print(f"Dropped {dropped[True]:,} of {(rows + 4) // 5:,} templated rows, and {dropped[False]:,} others")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 1_000_000)
