"""The record of measurements, docs/results.json, and the pages that are made from it."""
