"""Whether two engines gave the same answer."""

import json
import math
from decimal import Decimal
from typing import Any

import pyarrow as pa

from .duck import connect

# Sums of floats depend on the order of their terms.
FLOAT_TOLERANCE = 1e-9
# A mean has at least so many places, and a quotient more.
MEAN_PLACES = 4
# The run goes on after one, so that its other figures are not lost, and fails at the end.
DISAGREEMENTS: list[str] = []

Row = tuple[Any, ...]


def rows_of(table: pa.Table) -> list[Row]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def same(ours: Any, theirs: Any) -> bool:
    """DuckDB's mean or quotient of decimals is a float. Tarn's is a decimal, and may be one off in its last place."""
    if isinstance(ours, float | Decimal | int) and isinstance(theirs, float):
        places = -int(ours.as_tuple().exponent) if isinstance(ours, Decimal) else 0
        last_place = 10.0**-places if places >= MEAN_PLACES else 0
        both_nan = math.isnan(ours) and math.isnan(theirs)
        return both_nan or math.isclose(ours, theirs, rel_tol=FLOAT_TOLERANCE, abs_tol=last_place)
    if isinstance(ours, float) and isinstance(theirs, Decimal | int):
        return math.isclose(ours, theirs, rel_tol=FLOAT_TOLERANCE)
    return bool(ours == theirs)


def same_row(ours: Row, theirs: Row) -> bool:
    return all(map(same, ours, theirs))


def sort_columns(sql: str, names: list[str]) -> list[int]:
    """The columns of the result that the query's `ORDER BY` gives by name or by position."""
    [(tree,)] = connect().execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
    [statement] = json.loads(tree)["statements"]
    terms = [term["expression"] for part in statement["node"]["modifiers"] for term in part.get("orders", [])]
    names = [name.lower() for name in names]
    named = [term["column_names"][-1].lower() for term in terms if term["class"] == "COLUMN_REF"]
    positions = [term["value"]["value"] - 1 for term in terms if term["class"] == "CONSTANT"]
    return positions + [names.index(name) for name in named if names.count(name) == 1]


def difference(sql: str, ours: pa.Table, theirs: pa.Table) -> str | None:
    """The first thing in which Tarn's answer differs. Rows that tie in their order may have changed places."""
    if ours.shape != theirs.shape:
        return f"{ours.shape} rows and columns, against {theirs.shape}"
    pairs = list(zip(rows_of(ours), rows_of(theirs), strict=True))
    moved = [(number, *pair) for number, pair in enumerate(pairs, 1) if not same_row(*pair)]
    if not moved:
        return None
    keys = sort_columns(sql, theirs.column_names)
    unmatched = [their_row for _, _, their_row in moved]
    for number, our_row, their_row in moved:
        match = next((other for other in unmatched if same_row(our_row, other)), None)
        if match is None or not all(same(our_row[key], their_row[key]) for key in keys):
            cells = zip(theirs.column_names, our_row, their_row, strict=True)
            name, our, their = next(cell for cell in cells if not same(*cell[1:]))
            return f"row {number} has {our} in {name}, against {their}"
        unmatched.remove(match)
    return None


def compare(what: str, sql: str, ours: pa.Table, theirs: pa.Table) -> str | None:
    """Notes a difference, and returns it."""
    if found := difference(sql, ours, theirs):
        DISAGREEMENTS.append(f"{what}: {found}")
    return found


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        DISAGREEMENTS.append(f"{what}: {found}, against {expected}")
