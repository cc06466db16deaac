"""libFuzzer on the importer and on each reader of files."""
