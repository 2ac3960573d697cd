"""Pre-labels photos as a dataset, and takes back what people have corrected."""
