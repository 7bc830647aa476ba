"""Turn Blocks into Runs: `assemble`, with the machine from `hardware` and the build and policy from `assignment`."""
