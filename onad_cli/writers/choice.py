"""The writer of each output format."""

from onad_cli.writers.lines import CsvWriter, JsonWriter
from onad_cli.writers.writer import Style, Writer


def writer_for(output_format: str, style: Style) -> Writer:
    # Arrow and rich are slow to import.
    if output_format == "parquet":
        from onad_cli.writers.parquet import ParquetWriter

        return ParquetWriter(style)
    if output_format == "table":
        from onad_cli.writers.table import TableWriter

        return TableWriter(style)
    if output_format == "jsonl":
        return JsonWriter(style)
    return CsvWriter(style, "\t" if output_format == "tsv" else None)
