"""Study and claim files, read into validated objects."""
