"""Single operators and small patterns at real sizes, which show where one is far too slow."""
