"""Where a project's Snakefile finds actionmill's rules."""

from actionmill.workflow.project import rules_file

__all__ = ["rules_file"]
