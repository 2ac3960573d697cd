"""Readers, which all return `Record`s. Only `registered` imports torch."""
