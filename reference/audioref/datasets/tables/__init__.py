"""Annotation tables: CSV and TSV, Raven selection tables, Audacity labels and DataFrames."""

from audioref.datasets.tables.layouts import read_table
from audioref.datasets.tables.table import ClipRow, ClipTable

__all__ = ["ClipRow", "ClipTable", "read_table"]
