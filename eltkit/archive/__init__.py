"""Where accepted files are kept as they arrived: a folder, or a prefix in S3."""
