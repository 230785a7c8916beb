"""What happened to the data, by rank, epoch and batch. Kinds and rehearsals record it, and laws judge it."""

from audioref_conformance.traces.trace import Epoch, Row, Source, Trace

__all__ = ["Epoch", "Row", "Source", "Trace"]
