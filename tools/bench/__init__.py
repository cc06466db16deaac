"""The scripts that check and time the reference models."""
