"""Projects, the plan of what to build, and the stages that build it."""
