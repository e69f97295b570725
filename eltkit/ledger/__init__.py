"""The ledger: the record, kept with the archive, from which a feed's table can be made again."""
