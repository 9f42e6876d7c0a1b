"""A file's batches, with the named columns that are made from those that its reader chose."""

from dataclasses import replace

from ettflow.data.derived import Deriver, may_be_derived, sources
from ettflow.data.files import headers
from ettflow.data.files.source import Batches, Request


def completed(batches: Batches, request: Request) -> Batches:
    """Sources that were read only for this are dropped."""
    columns = request.columns
    derivers = [Deriver(name) for name in columns.names if may_be_derived(name)]
    if not derivers:
        yield from batches
        return
    present: dict[str, None] = {}
    for batch in batches:
        table = batch.table
        for deriver in derivers:
            if deriver.name in table.column_names:
                continue
            if (column := deriver.column(batch.table, batch.unit, batch.places)) is not None:
                table = table.append_column(deriver.name, column)
        if table.num_rows:
            present.update(dict.fromkeys(table.column_names))
        if not columns.all:
            table = table.select([name for name in table.column_names if name in columns.names])
        yield replace(batch, table=table)
    # A field may first appear in any row, so only the end shows one missing.
    if unmade := [each for each in derivers if each.name not in present and sources(each.name, [*present])]:
        headers.require(present, [*present, *(path for each in unmade for path in each.met)], request)
