"""A table's definition: a TOML file of rows, their configs and their published figures."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..files import PROJECT_DIR
from ..formats.reading import read_text


@dataclass(frozen=True)
class Row:
    """`config` is a path from the table's folder, or a shipped config's name."""

    name: str
    config: str
    published: float | None = None


@dataclass(frozen=True)
class Definition:
    """`published` says what the rows' published figures are."""

    path: Path
    title: str
    baseline: str
    published: str
    rows: list[Row]


def shipped_tables() -> dict[str, Path]:
    return {f"{p.parent.name}/{p.stem}": p for p in sorted(PROJECT_DIR.glob("*/*.toml"))}


def find_table(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    shipped = shipped_tables()
    if (key := name.removeprefix("projects/").removesuffix(".toml")) not in shipped:
        raise UserError(f"{name} is neither a file nor one of {', '.join(shipped)}.")
    return shipped[key]


def _check(entry: Any, kinds: dict[str, Any], needed: tuple[str, ...], where: str) -> None:
    if not isinstance(entry, dict) or any(key not in entry for key in needed):
        raise UserError(f"{where} needs {' and '.join(f'`{key}`' for key in needed)}.")
    for key, value in entry.items():
        if key not in kinds:
            raise UserError(f"{where} has `{key}`, but its keys are {', '.join(kinds)}.")
        if not isinstance(value, kinds[key]):
            raise UserError(f"{where}: `{key}` cannot be {value!r:.60}.")


def read_definition(path: Path) -> Definition:
    try:
        content = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from None
    kinds = {"title": str, "baseline": str, "published": str, "rows": list}
    _check(content, kinds, ("rows",), str(path))
    for number, row in enumerate(content["rows"], start=1):
        row_kinds = {"name": str, "config": str, "published": int | float}
        _check(row, row_kinds, ("name", "config"), f"{path}, row {number}")
    rows = [Row(**row) for row in content["rows"]]
    names = [row.name for row in rows]
    if not names or len(set(names)) < len(names):
        raise UserError(f"{path} needs at least one row, and a different name for each.")
    if (baseline := content.get("baseline", names[0])) not in names:
        raise UserError(f"{path}: the baseline {baseline!r} is not one of {', '.join(names)}.")
    published = content.get("published", "as the table's file gives them")
    return Definition(path, content.get("title", path.stem), baseline, published, rows)
