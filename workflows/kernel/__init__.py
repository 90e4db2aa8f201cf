"""How an execution waits, stops, calls activities and signals relatives. It knows no feature."""
