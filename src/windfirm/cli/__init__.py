"""The command line: a thin layer on the library, which it imports only to do work."""

from windfirm.cli.commands import main

__all__ = ["main"]
