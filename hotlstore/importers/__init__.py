"""Other tools' results, one file for each format, all read into run tables."""
