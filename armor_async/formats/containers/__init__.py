"""Bytes to rows: one module for each format."""

from armor_async.formats.containers.dispatch import count_rows, read_rows, rows_of

__all__ = ["count_rows", "read_rows", "rows_of"]
