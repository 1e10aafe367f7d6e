"""Users' tables and files as arrays: names, categories, dates and missing values."""

from windfirm.data.dataset import Block, Dataset, join_blocks
from windfirm.data.features import Needs
from windfirm.data.schema import UNSEEN, Column, Schema
from windfirm.data.training import open_dataset

__all__ = ["UNSEEN", "Block", "Column", "Dataset", "Needs", "Schema", "join_blocks", "open_dataset"]
