"""What a cell means: numbers, dates, levels, and the type of each column."""
