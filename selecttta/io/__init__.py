"""Files in and out. The names here are for plugins too, and import nothing heavy."""

from selecttta.io.files import check_writable, locked, replacing
from selecttta.io.journal import Journal, digest
from selecttta.io.render import format_table, printable, render_page
from selecttta.io.table import Row, Table, open_text, plain_name
from selecttta.io.writer import json_line, write_csv, write_json

__all__ = [
    "Journal",
    "Row",
    "Table",
    "check_writable",
    "digest",
    "format_table",
    "json_line",
    "locked",
    "open_text",
    "plain_name",
    "printable",
    "render_page",
    "replacing",
    "write_csv",
    "write_json",
]
