"""Field types, records, and reading them from files."""
