cores: all
# actionmill judges staleness by content and tells Snakemake through file times alone.
rerun-triggers: [mtime]
rerun-incomplete: true
scheduler: greedy
