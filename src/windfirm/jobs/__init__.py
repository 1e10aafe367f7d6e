"""Fits that run in the background."""

from windfirm.jobs.job import Job, submit

__all__ = ["Job", "submit"]
