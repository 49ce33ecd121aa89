"""The public datasets: their layouts, official splits and downloads."""
