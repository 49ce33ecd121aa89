from actionmill.project import rules_file


include: rules_file()


rule all:
    """Every experiment that params.yaml lists."""
    input:
        listed_reports,
    default_target: True
