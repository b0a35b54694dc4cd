"""Matches the columns of new rows to those that a model was fitted on, by name."""

from typing import Any

from partwise.data.conversion import as_frame, as_labelled
from partwise.data.labelled import Labelled
from partwise.errors import InputError, some


def matched(X: Any, wanted: list[str] | None, count: int) -> tuple[Labelled, list[int] | None]:
    """X with the model's `count` columns in its order, and where X had them if that differs."""
    frame = as_frame(X)
    if frame is None:
        data = as_labelled(X)
        order = column_order(data, wanted, count)
        if order is not None:
            data = Labelled(data.values[:, order], data.row_labels, wanted)
        return data, order
    # Choosing comes first, as a column that the model does not use may hold anything.
    order = column_order(Labelled(frame, None, [str(c) for c in frame.columns]), wanted, count)
    return as_labelled(frame if order is None else getattr(frame, "iloc", frame)[:, order]), order


def column_order(data: Labelled, wanted: list[str] | None, count: int) -> list[int] | None:
    """Where the data keeps each of the model's columns, or None if they are in place."""
    labels, width = data.column_labels, data.values.shape[1]
    if wanted is None or labels is None or labels == wanted:
        if width != count:
            raise InputError(f"X has {width} features, but the model was fitted on {count}")
        return None
    position = {label: index for index, label in enumerate(labels)}
    if missing := [label for label in wanted if label not in position]:
        names = some([repr(label) for label in missing])
        raise InputError(f"X lacks columns that the model was fitted on: {names}")
    known = set(wanted)
    if len(known) < len(wanted) or sum(label in known for label in labels) > len(wanted):
        raise InputError(
            "some columns share a name, so X must have the model's columns in the model's order"
        )
    return [position[label] for label in wanted]
