"""Arguments in, results shown. No logic lives here."""
