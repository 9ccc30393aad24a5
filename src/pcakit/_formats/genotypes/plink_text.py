"""The columns of PLINK's text files, which may have a header, comments, and either blanks or tabs between fields."""

from collections.abc import Iterator, Sequence

from pcakit._base import InputError, counted

MISMATCH = "The three files must come from one run of PLINK, and be copied whole."
#: About how much text is read at a time.
_RUN_BYTES = 1 << 20


def find_header(path: str, first_names: Sequence[str]) -> str | None:
    """The line that names the columns, without its #. Other lines at the top that start with # are comments."""
    for _, lines in _runs_of_lines(path):
        for line in filter(None, map(str.strip, lines)):
            if not line.startswith("#"):
                return None
            if line.split()[0][1:] in first_names:
                return line[1:]
    return None


def named_columns(path: str, header: str) -> dict[str, list[str]]:
    """All the columns of a file, by their names in its header."""
    separator = _separator(header, min_tabs=1)
    names = [name.strip() for name in header.split(separator)]
    columns = _columns(path, range(len(names)), len(names), separator)
    return dict(zip(names, columns, strict=True))


def unnamed_columns(path: str, wanted: Sequence[int], min_fields: int) -> list[list[str]]:
    """Some columns of a file without a header. Its first record sets the number of fields."""
    first = _first_record(path)
    separator = _separator(first, min_tabs=5)
    n_fields = max(min_fields, len(first.split(separator)))
    return _columns(path, wanted, n_fields, separator)


def _is_record(line: str) -> bool:
    """Whether a line is neither blank nor starts with #."""
    return line.lstrip()[:1] not in ("", "#")


def _runs_of_lines(path: str) -> Iterator[tuple[int, list[str]]]:
    """Runs of a file's lines, each after the number of its first line."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        first_number = 1
        while lines := file.readlines(_RUN_BYTES):
            first_record = next(filter(_is_record, lines), "")
            if '"' in lines[0] or '"' in first_record:  # as R writes them
                lines = [line.replace('"', "") for line in lines]
            yield first_number, lines
            first_number += len(lines)


def _first_record(path: str) -> str:
    for _, lines in _runs_of_lines(path):
        for line in lines:
            if _is_record(line):
                return line.strip()
    raise InputError(f"{path!r} is empty. {MISMATCH}")


def _separator(line: str, min_tabs: int) -> str | None:
    """A tab if the line has enough of those, so that ids may hold spaces. Otherwise None, for any blanks."""
    return "\t" if line.count("\t") >= min_tabs and "\t\t" not in line else None


def _columns(path: str, wanted: Sequence[int], n_fields: int, separator: str | None) -> list[list[str]]:
    """The wanted fields of all the records, by column. A negative field counts from the end."""
    columns: list[list[str]] = [[] for _ in wanted]
    for first_number, lines in _runs_of_lines(path):
        records, text = lines, "".join(lines)
        if "#" in text or any(map(str.isspace, lines)):
            records = list(filter(_is_record, lines))
            text = "".join(records)
        words = text.split()  # far quicker than a split of each, and right unless a field holds a blank
        if len(words) != n_fields * len(records):
            words = []
            for record in records:
                fields = [word.strip() for word in record.strip().split(separator)]
                if len(fields) != n_fields:
                    raise InputError(
                        f"Line {first_number + lines.index(record)} of {path!r} has {counted(len(fields), 'field')} "
                        f"where {n_fields} are needed: {record.strip()[:80]!r}. {MISMATCH}"
                    )
                words += fields
        for column, field in zip(columns, wanted, strict=True):
            column += words[field % n_fields :: n_fields]
    return columns
