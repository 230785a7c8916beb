"""The benchmarks, behind ``audioref bench`` and ``pytest benchmarks``. Nothing in here is public interface."""
