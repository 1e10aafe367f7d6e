"""Open a saved model together with a file, whose columns are read as they were at the fit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from windfirm.cli.messages import say
from windfirm.cli.rows import Roles, rows_with_gaps
from windfirm.data.tables.columns import Reading
from windfirm.data.tables.formats import RankingFile
from windfirm.data.tables.options import Options
from windfirm.data.tables.table import TableFile
from windfirm.storage.models import read_model

# Probabilities can be far wider than the input, so a large row group is predicted in parts.
BATCH_ROWS = 1 << 17


class Batch(NamedTuple):
    """``kept`` has every row, as typed; ``X`` and ``others`` have the ``usable`` ones."""

    X: Any
    others: Any
    kept: Any
    usable: NDArray[np.bool_]


class Saved:
    """A model and, if ``windfirm fit`` made it, the notes on its training file."""

    def __init__(self, path: str) -> None:
        self.model, training = read_model(path)
        self.training: dict[str, Any] = training or {}
        # A bagged model leaves the columns to its members.
        members = [] if hasattr(self.model, "schema_") else self.model.estimators_
        self.columns = {
            column.name: column
            for each in members or [self.model]
            for column in getattr(getattr(each, "schema_", None), "columns", ())
        }
        self.features: list[str] = list(getattr(self.model, "feature_names_in_", ()))

    def open(self, path: str, options: Options) -> TableFile:
        """Open a data file with the readings of the fit."""
        known = {name: Reading(column.kind) for name, column in self.columns.items()}
        known |= {name: Reading(*how) for name, how in self.training.get("readings", {}).items()}
        missing = (*options.missing, *self.training.get("missing", ()))
        return TableFile(path, replace(options, missing=missing), known)

    def roles(
        self, file: TableFile, target: str | None, weight: str | None, group: str | None
    ) -> Roles:
        """Name the columns to score by, and fix how they are read."""
        ranking = isinstance(file.source, RankingFile)
        target = target or self.training.get("target") or ("label" if ranking else None)
        if target is None:
            raise ValueError("this model was saved from Python, so pass --target")
        if ranking and "qid" in file.source.names:
            group = group or "qid"
        roles = Roles(
            target, weight or self._role(file, "weight"), group or self._role(file, "group")
        )
        text = np.asarray(getattr(self.model, "classes_", 0)).dtype.kind in "OU"
        file.readings.setdefault(target, Reading("category" if text else "number"))
        if roles.weight:
            file.readings.setdefault(roles.weight, Reading("number"))
        if roles.group:
            file.readings.setdefault(roles.group, Reading("category"))
        return roles

    def batches(
        self, file: TableFile, others: Sequence[str] = (), keep: Sequence[str] = ()
    ) -> Iterator[Batch]:
        """Yield the file's rows in order; then report what was odd."""
        features = self.features or self._by_position(file, [*others, *keep])
        unseen: Counter[str] = Counter()
        for table, kept in file.batches(list(dict.fromkeys([*features, *others])), keep):
            for name in features:
                if name in self.columns and self.columns[name].kind == "category":
                    cells = table[name].cast(pa.string()).drop_null()
                    seen = pc.is_in(cells, pa.array(self.columns[name].levels, pa.string()))
                    unseen[name] += len(cells) - (pc.sum(seen).as_py() or 0)
            for start in range(0, len(table), BATCH_ROWS):
                part = table.slice(start, BATCH_ROWS)
                X, usable = part.select(features), np.ones(len(part), dtype=bool)
                if self.training.get("complete_rows"):
                    usable = ~rows_with_gaps(X)
                    file.notes["rows with a gap in a feature, not predicted"] += (~usable).sum()
                    X, part = X.filter(usable), part.filter(usable)
                if not self.features:
                    X = np.column_stack([column.cast(pa.float64()) for column in X.columns])
                yield Batch(X, part.select(list(others)), kept.slice(start, BATCH_ROWS), usable)
        for name, count in unseen.items():
            file.notes[f"rows whose level of {name!r} the model has not seen"] += count
        say(*file.report())

    def _role(self, file: TableFile, role: str) -> str | None:
        """Name the column that had this role at the fit, if this file has it."""
        name: str | None = self.training.get(role)
        if name and not file.has(name):
            say(f"Scoring without the {role} column {name!r}, which this file lacks")
            return None
        return name

    def _by_position(self, file: TableFile, others: list[str]) -> list[str]:
        """A model fitted on an array has no names: its features are the remaining columns."""
        width = self.model.n_features_in_
        taken = {file.find(name) for name in others}
        names = [name for name in file.source.names if name not in taken]
        if isinstance(file.source, RankingFile):
            names = [f"f{index + 1}" for index in range(width)]
        if len(names) != width:
            raise ValueError(
                f"the model was fitted on {width} columns without names, but {file.path} has "
                f"{len(names)} besides those that the options name"
            )
        say(f"The model has no column names; taking, in order: {', '.join(map(repr, names))}")
        file.readings |= dict.fromkeys(names, Reading("number"))
        return names
