"""Finding runs and open requests across a namespace."""
