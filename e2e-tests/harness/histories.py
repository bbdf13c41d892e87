"""Random histories of one table, in SQL that means the same in Tarn and in Spark."""

import random

VALUES = {
    "INT": ["0", "1", "2", "-7", "2147483647", "-2147483640"],
    "STRING": ["'a'", "'ab'", "''", "'a-long-shared-prefix-0001'", "'a-long-shared-prefix-0002'", "'雪/%'"],
    "DOUBLE": ["CAST(1.5 AS DOUBLE)", "CAST('NaN' AS DOUBLE)", "CAST('-Infinity' AS DOUBLE)", "CAST(-2 AS DOUBLE)"],
    "DECIMAL(5, 2)": ["0.05", "-1.28", "999.99"],
    "TIMESTAMP": [
        f"TIMESTAMP '{text}'" for text in ["1969-12-31 23:59:59.5", "1970-01-01 00:00:00", "2026-03-01 10:00:00"]
    ],
}
VALUES["BIGINT"] = [*VALUES["INT"], "5000000000"]
TRANSFORMS = {
    "INT": ["{}", "bucket(3, {})"],
    "BIGINT": ["{}", "truncate(10, {})"],
    "STRING": ["{}", "truncate(1, {})"],
    "DECIMAL(5, 2)": ["bucket(2, {})"],
    "TIMESTAMP": ["days({})"],
}


class History:
    """Each method returns one statement on the table `db.<name>`, and keeps track of its columns."""

    def __init__(self, seed: int, table: str) -> None:
        self.random, self.table = random.Random(seed), table
        self.columns = {f"c{number}": kind for number, kind in enumerate(VALUES)}
        self.partitions: dict[str, str] = {}
        # Columns that have been partitioned by. Spark cannot always read a table once one is gone or renamed.
        self.sources: set[str] = set()
        self.serial = 100

    def create(self, version: int, mode: str) -> str:
        columns = ", ".join(f"{name} {kind}" for name, kind in self.columns.items())
        modes = ", ".join(f"'write.{operation}.mode' = '{mode}'" for operation in ["delete", "update", "merge"])
        properties = f"'format-version' = '{version}', {modes}"
        return f"CREATE TABLE {self.table} (id INT NOT NULL, {columns}) USING iceberg TBLPROPERTIES ({properties})"

    def step(self) -> str:
        steps = [self.insert, self.delete, self.update, self.merge, self.evolve, self.repartition]
        return self.random.choices(steps, [3, 2, 3, 2, 2, 2])[0]()

    def fresh(self) -> int:
        self.serial += 1
        return self.serial

    def value(self, column: str, nulls: float = 0.2) -> str:
        kind = self.columns[column]
        return f"CAST({'NULL' if self.random.random() < nulls else self.random.choice(VALUES[kind])} AS {kind})"

    def column(self) -> str:
        return self.random.choice(list(self.columns))

    def rows(self, ids: list[int]) -> str:
        return ", ".join(f"({number}, {', '.join(map(self.value, self.columns))})" for number in ids)

    def condition(self) -> str:
        # Iceberg's Java filters and Spark's operators disagree on NaN, so doubles are only tested for NULL.
        column = self.column()
        tests = [f"{column} IS NULL", f"id % 4 = {self.random.randrange(4)}"]
        if self.columns[column] != "DOUBLE":
            a, b = self.value(column, 0), self.value(column, 0)
            tests += [f"{column} = {a}", f"{column} < {a}", f"NOT ({column} <= {a})", f"{column} IN ({a}, {b})"]
        test = self.random.choice(tests)
        return (
            f"({test} {self.random.choice(['AND', 'OR'])} {self.condition()})" if self.random.random() < 0.3 else test
        )

    def insert(self) -> str:
        return f"INSERT INTO {self.table} VALUES {self.rows([self.fresh() for _ in range(12)])}"

    def delete(self) -> str:
        return f"DELETE FROM {self.table} WHERE {self.condition()}"

    def update(self) -> str:
        column = self.column()
        return f"UPDATE {self.table} SET {column} = {self.value(column)} WHERE {self.condition()}"

    def merge(self) -> str:
        ids = [*self.random.sample(range(101, self.serial + 1), 6), self.fresh()]
        return f"""MERGE INTO {self.table} t
            USING (SELECT * FROM (VALUES {self.rows(ids)}) AS v(id, {", ".join(self.columns)})) s ON t.id = s.id
            WHEN MATCHED AND s.{self.column()} IS NULL THEN DELETE
            WHEN MATCHED THEN UPDATE SET *
            WHEN NOT MATCHED THEN INSERT *
            WHEN NOT MATCHED BY SOURCE AND t.id % 11 = 0 THEN DELETE"""

    def evolve(self) -> str:
        column, new = self.column(), f"c{self.fresh()}"
        change = self.random.choice(["add", "rename", "drop", "widen"] if column not in self.sources else ["add"])
        if change == "rename":
            self.columns = {new if name == column else name: kind for name, kind in self.columns.items()}
            return f"ALTER TABLE {self.table} RENAME COLUMN {column} TO {new}"
        if change == "drop" and len(self.columns) > 3:
            del self.columns[column]
            return f"ALTER TABLE {self.table} DROP COLUMN {column}"
        if change == "widen" and self.columns[column] == "INT":
            self.columns[column] = "BIGINT"
            return f"ALTER TABLE {self.table} ALTER COLUMN {column} TYPE BIGINT"
        self.columns[new] = self.random.choice(list(VALUES))
        return f"ALTER TABLE {self.table} ADD COLUMN {new} {self.columns[new]}"

    def repartition(self) -> str:
        column = self.column()
        if column in self.partitions:
            return f"ALTER TABLE {self.table} DROP PARTITION FIELD {self.partitions.pop(column)}"
        if self.columns[column] not in TRANSFORMS:
            return self.insert()
        self.partitions[column] = self.random.choice(TRANSFORMS[self.columns[column]]).format(column)
        self.sources.add(column)
        return f"ALTER TABLE {self.table} ADD PARTITION FIELD {self.partitions[column]}"
