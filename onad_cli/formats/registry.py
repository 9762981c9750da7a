"""The writer of each output format."""

from onad_cli.formats.line_writer import CsvWriter, JsonWriter
from onad_cli.formats.writer import Style, Writer


def writer_for(output_format: str, style: Style) -> Writer:
    # Arrow and rich are slow to import.
    if output_format == "parquet":
        from onad_cli.formats.parquet.writer import ParquetWriter

        return ParquetWriter(style)
    if output_format == "table":
        from onad_cli.formats.table import TableWriter

        return TableWriter(style)
    if output_format == "jsonl":
        return JsonWriter(style)
    return CsvWriter(style, "\t" if output_format == "tsv" else None)
