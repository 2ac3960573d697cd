"""The formats of labels and results, one a file. No torch."""
