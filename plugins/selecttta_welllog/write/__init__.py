"""Write: the tables, pictures and pages that a run leaves."""
