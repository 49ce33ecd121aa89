"""What each Snakemake job runs."""
