"""Reads a past run into what a backtest needs of it. Nothing here writes to anything real."""
