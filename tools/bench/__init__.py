"""The reference models, and the scripts that check and time them."""
