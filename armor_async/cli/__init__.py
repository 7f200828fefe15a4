"""The `armor` command. Each subcommand parses, calls and prints, and imports the rest only when it runs."""

from armor_async.cli.app import main

__all__ = ["main"]
