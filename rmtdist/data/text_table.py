"""Samples from a text table, parsed once."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from rmtdist.data.choice import ColumnChoice
from rmtdist.data.chunks import held_rows
from rmtdist.data.columns import ColumnPlan, StrayTextError
from rmtdist.data.delimited import DelimitedFile
from rmtdist.data.footers import Footer
from rmtdist.data.limits import require_room
from rmtdist.data.stored import keep_stream
from rmtdist.data.table import Table
from rmtdist.runtime.progress import Advance, stage


def read_text_table(file: DelimitedFile, *, label: str | None, choice: ColumnChoice) -> Table:
    plan, types = _plan(file, label, choice)
    numeric, kept = [str(j) for j in plan.numeric], [str(j) for j in plan.kept]
    aside: list[pa.Table] = []
    footer = Footer()

    def blocks(advance: Advance) -> Iterator[np.ndarray]:
        held = 0
        for table in file.tables(types, advance):
            aside.append(table.select(kept))
            held += aside[-1].nbytes
            require_room(2 * held, f"holding the ids and labels of {file.path}")
            if numeric and len(table):
                footer.see(block := _as_matrix(table.select(numeric)))
                yield block

    with stage(f"Reading {file.path.name}", file.size) as advance:
        if numeric:
            values = keep_stream(blocks(advance), (-1, len(numeric)), np.dtype(np.float64))
        else:
            values = list(blocks(advance))
    try:
        table = plan.finish(values, [file.typed(text) for text in pa.concat_tables(aside).columns])
    except StrayTextError as error:
        raise file.stray_text(error.position, error.value) from None
    footer.refuse(table, file.path)
    if isinstance(table.values, np.ndarray):
        table.values = held_rows(table.values)
    if not file.layout.has_header and not choice.mentions(file.layout.names):
        table.names = None
    # Separators at the ends of the rows are not columns.
    table.set_aside = {
        name: reason
        for name, reason in table.set_aside.items()
        if not (reason == "empty" and name.startswith("column "))
    }
    aside.clear()
    pa.default_memory_pool().release_unused()
    return table


def _plan(
    file: DelimitedFile, label: str | None, choice: ColumnChoice
) -> tuple[ColumnPlan, dict[int, pa.DataType]]:
    head = file.head()
    frame = head.to_pandas(use_threads=False).set_axis(pd.Index(file.layout.names), axis=1)
    plan = ColumnPlan(frame, label=label, choice=choice, parses_text=True)
    found = head.schema.types
    types = {j: found[j] if pa.types.is_boolean(found[j]) else pa.float64() for j in plan.numeric}
    return plan, types | dict.fromkeys(plan.kept, pa.string())


def _as_matrix(table: pa.Table) -> np.ndarray:
    if pa.bool_() in table.schema.types:
        table = table.cast(pa.schema((name, pa.float64()) for name in table.column_names))
    (batch,) = table.combine_chunks().to_batches()
    return batch.to_tensor(null_to_nan=True, row_major=True).to_numpy()
