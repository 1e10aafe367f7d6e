"""Saved models: one versioned state, in a file of our own or in a pickle."""

from windfirm.storage.models import load, save

__all__ = ["load", "save"]
