"""Scripts for those who work on Salicon."""
