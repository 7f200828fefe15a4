"""CSV and TSV, as spreadsheets save them."""

import csv
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice

from armor_async.formats.containers.lines import BlankRun, Lines
from armor_async.formats.fields import RowError, listing, plain
from armor_async.formats.rows import MAX_ROW, NOT_UTF8, TOO_LARGE, BadRow, Row
from armor_async.formats.values import is_unicode

_HEADER_WITHIN = 20  # lines
_LONGEST_HEADER = 100_000
_ONE_COLUMN = "\udfff"  # a delimiter that decoded text cannot contain
_QUOTING = "put a cell that holds a delimiter or a quote in quotes, and double the quotes inside it"


def table_rows(lines: Lines, wanted: Collection[str], usual_delimiter: str) -> Iterator[Row | BadRow]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW))
    header_line, delimiter = _find_header(lines, wanted, usual_delimiter)
    if header_line not in lines:  # reads up to the header
        return
    names = _cells(header_line, delimiter)
    if repeated := [name for name, times in Counter(map(plain, names)).items() if name in wanted and times > 1]:
        raise lines.refusal(f"more than one column is called {listing(repeated)}")
    for line, cells in _records(lines, delimiter, padded=f"{delimiter} " in header_line):
        if isinstance(cells, BadRow):
            yield cells
        elif not is_unicode(text := "\t".join(cells)):
            yield BadRow.of(lines.file, line, RowError("broken_row", NOT_UTF8), text)
        elif len(cells) > len(names) and "".join(cells[len(names) :]).strip():
            error = RowError("broken_row", f"{len(cells)} cells under {len(names)} headings; {_QUOTING}")
            yield BadRow.of(lines.file, line, error, text)
        elif cells != names:  # joined files repeat their header
            cells += [""] * (len(names) - len(cells))
            yield Row(
                {name: cell for name, cell in zip(names, cells, strict=False) if name}, lines.file, line, in_table=True
            )


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line[:_LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _find_header(lines: Lines, wanted: Collection[str], usual_delimiter: str) -> tuple[str, str]:
    """The line near the top that names most wanted columns, and the delimiter that shows them."""
    best, header = (-1, False), ("", usual_delimiter)
    for line in islice(lines.ahead(), _HEADER_WITHIN):
        if line.strip().lower()[:-1] == "sep=":
            continue
        for delimiter in (usual_delimiter, ",", ";", "\t", "|"):
            names = _cells(line, delimiter)
            known = len({plain(name) for name in names if plain(name) in wanted})
            # A title fills only one cell, and prose has a space after its commas.
            score = (known, sum(map(bool, names)) > 1 and not (wanted and f"{delimiter} " in line))
            if score > best:
                best, header = score, (line, delimiter if len(names) > 1 else _ONE_COLUMN)
        # One known word alone may be a title, such as "Prompt" above "id,prompt".
        if best[0] > 1 or (best[0] == 1 and sum(map(bool, _cells(*header))) > 1):
            break
    return header


def _records(lines: Lines, delimiter: str, padded: bool) -> Iterator[tuple[int, list[str] | BadRow]]:
    """Each record that is not blank, with the line that it starts on."""
    size, last, blanks = 0, "", BlankRun(lines.file)

    def measured() -> Iterator[str]:
        nonlocal size, last
        for last in lines:
            size += len(last)
            if size > MAX_ROW:
                raise lines.refusal(f"{TOO_LARGE}; is a quote left open?", start)
            yield last

    reader = csv.reader(measured(), delimiter=delimiter, skipinitialspace=padded, strict=True)
    while True:
        size, start = 0, lines.number + 1
        try:
            cells = next(reader, None)
        except csv.Error:
            cause = f"a quote is misplaced or left open; {_QUOTING}"
            if lines.number > start:  # there is no telling where the next row begins
                raise lines.refusal(cause, start) from None
            yield start, BadRow.of(lines.file, start, RowError("broken_row", cause), last.rstrip("\r\n"))
            continue
        if cells is None:
            return
        # A table copied from a chat ends with a code fence.
        blank = not "".join(cells).strip() or last.strip() == "```"
        blanks.note(blank, size)
        if not blank:
            yield start, cells
