"""The families of MMYOLO's and MMDetection's own heads."""
