"""The reference models, with seeded weights."""
