"""One file of benchmarks for each part, and the inputs that they share."""
