"""Detections from a trained model, and the files and pictures made from them."""
