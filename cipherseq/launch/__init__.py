"""The processes that runs live in: workers, ranks, the jobs of a sweep, and process-wide settings."""
