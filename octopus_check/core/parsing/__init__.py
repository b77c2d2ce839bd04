"""YAML files, tables and the values in them, read strictly and with line numbers."""
