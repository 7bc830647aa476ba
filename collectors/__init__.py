"""Everything that produces a Run.

benchmarks/ measures, using builds/, models/ and gpu/. readers/ reads output that was saved earlier.
machine/ knows this computer, and backends/ knows what each of ggml's backends prints and reads.
"""
