"""The experiments of the two papers, each with a plot and a verdict on what it claims."""
