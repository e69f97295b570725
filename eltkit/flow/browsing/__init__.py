"""What the browser's pages show and do."""
