"""Users' files as tables of numbers, dates and categories."""

from windfirm.data.tables.reading import read_table

__all__ = ["read_table"]
