"""Everything that does I/O or runs user code."""
