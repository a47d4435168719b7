"""From saved records to tables and plots."""
