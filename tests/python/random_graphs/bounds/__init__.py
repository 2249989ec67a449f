"""The mode that compares with float64, within a bound for each element."""
