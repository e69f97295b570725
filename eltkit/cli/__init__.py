"""The command line. It parses arguments, calls the API and shows the results."""
