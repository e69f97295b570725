"""The last stage: working out what each target lacks, and sending it."""
