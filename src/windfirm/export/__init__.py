"""Fitted models rewritten for other libraries."""
