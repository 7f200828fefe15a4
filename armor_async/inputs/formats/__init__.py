"""Bytes to rows: one module for each format."""

from armor_async.inputs.formats.dispatch import count_rows, read_rows, rows_of

__all__ = ["count_rows", "read_rows", "rows_of"]
