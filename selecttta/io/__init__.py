"""Files in and out: tables, the journal of a long run, and text for terminals and pages."""
