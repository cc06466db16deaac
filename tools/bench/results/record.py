"""The project's measurements, as tables. docs/performance.md describes the file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

FORMAT = 1


@dataclass(frozen=True)
class Table:
    """One command's figures from one machine. Cells are text, which keeps their precision."""

    section: str
    command: str
    hardware: str
    # The processor's widest vectors, such as AVX2. Empty where the figures do not depend on them.
    vectors: str
    # Each row's cells, by the heading of their column. The first cell names the row.
    rows: list[dict[str, str]]
    versions: dict[str, str] = field(default_factory=dict)
    commit: str = ""
    note: str = ""

    def column(self, heading: str) -> dict[str, float]:
        """Each row's number there, by the row's name."""
        return {next(iter(row.values())): float(row[heading].replace(",", "")) for row in self.rows}


def rows_in(markdown: str) -> list[dict[str, str]]:
    """The rows of the one table that a benchmark printed."""
    lines = [line for line in markdown.splitlines() if line.startswith("|")]
    headings, _, *rows = ([cell.strip() for cell in line[1:-1].split("|")] for line in lines)
    return [dict(zip(headings, row, strict=True)) for row in rows]


@dataclass
class Record:
    # By section and then by vectors.
    tables: dict[str, dict[str, Table]] = field(default_factory=dict)

    @staticmethod
    def read(path: Path) -> "Record":
        fields = json.loads(path.read_bytes())
        if fields.get("format") != FORMAT:
            raise ValueError(f"{path} is not a record of format {FORMAT}")
        record = Record()
        for table in fields["tables"]:
            record.add(Table(**table))
        return record

    def write(self, path: Path) -> None:
        tables = [asdict(table) for section in self.tables.values() for table in section.values()]
        path.write_text(json.dumps({"format": FORMAT, "tables": tables}, indent=1) + "\n")

    def add(self, table: Table) -> None:
        """It replaces the section's table from a processor with the same vectors."""
        self.tables.setdefault(table.section, {})[table.vectors] = table
